#include "overlay/changes/plan.h"

#include <stdarg.h>
#include <string.h>

#include "base/alloc.h"

struct ruling *plan_ruling(const struct plan *plan, const struct change *change)
{
	return &plan->rulings[change - plan->changes->v];
}

struct change_target plan_target(const struct plan *plan, const struct change *change)
{
	if (plan->changes->layers.v[change->layer].repository)
		return (struct change_target){ change, plan->repository,
					       .path = change->path + strlen(".git/") };
	return (struct change_target){ change, plan->top, .path = change->path };
}

void plan_rule(const struct plan *plan, const struct change *change, enum verdict verdict,
	       const char *why)
{
	struct ruling *ruling = plan_ruling(plan, change);

	ruling->verdict = verdict;
	ruling->why = why;
	ruling->overwrites = false;
}

void plan_overwrite(const struct plan *plan, const struct change *change)
{
	struct ruling *ruling = plan_ruling(plan, change);

	plan_rule(plan, change, VERDICT_WRITE, NULL);
	ruling->overwrites = ruling->seen.mode && !S_ISDIR(ruling->seen.mode);
}

void plan_note(struct plan *plan, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	strv_take(&plan->notes, xvasprintf(format, args));
	va_end(args);
}

struct journal_entry *plan_journal_entry(const struct plan *plan, const struct change *change)
{
	return &plan->journal.v[change - plan->changes->v];
}

bool plan_is_open_conflict(const struct plan *plan, const struct change *change)
{
	return plan_ruling(plan, change)->verdict == VERDICT_CONFLICT && !change_in_git(change);
}

bool plan_has(const struct plan *plan, enum verdict verdict)
{
	for (size_t i = 0; i < plan->changes->n; i++)
		if (plan->rulings[i].verdict == verdict)
			return true;
	return false;
}

void plan_free(struct plan *plan)
{
	for (size_t i = 0; plan->rulings && i < plan->changes->n; i++) {
		free(plan->rulings[i].merged);
		free(plan->rulings[i].beside);
	}
	free(plan->rulings);
	close_fd(&plan->top);
	close_fd(&plan->repository);
	held_back_close(&plan->held_back);
	host_git_close(&plan->host_git);
	journal_free(&plan->journal);
	strv_free(&plan->notes);
	free(plan->kept);
}
