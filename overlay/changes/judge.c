/* Rules on each change by comparing three things: its base, the run's entry and the host's. */
#include <fcntl.h>
#include <string.h>

#include "base/alloc.h"
#include "base/path.h"
#include "base/tree.h"
#include "overlay/changes/originals.h"
#include "overlay/changes/plan.h"

const char plan_path_blocked[] = "a file or symlink is in the way";

/* The nearest change to a folder above it, or NULL. */
static const struct change *change_above(const struct plan *plan, const struct change *change)
{
	AUTO_FREE char *path = xstrdup(change->path);
	const struct change *above = NULL;

	for (char *slash; !above && (slash = strrchr(path, '/'));) {
		*slash = '\0';
		above = changes_find(plan->changes, path);
	}
	return above;
}

static const char *why_held(const struct plan *plan, const struct change *change)
{
	const struct change *above = change_above(plan, change);

	if (!change_can_be_written(change))
		return change->flags & CHANGE_TOO_DEEP ? "its path is too long" :
							 "not a file, folder or symlink";
	if (plan_target(plan, change).top < 0)
		return "it belongs to the worktree's repository";
	/* Changes inside a folder that is held back are held back with it. */
	if (above && plan_ruling(plan, above)->verdict == VERDICT_HELD &&
	    !(S_ISDIR(above->old_mode) && S_ISDIR(above->new_mode)))
		return plan_ruling(plan, above)->why;
	return plan->request->trust ? NULL : held_back_reason(&plan->held_back, change);
}

/* Whether the host's file has the content that the run started from, under another inode or time.
 */
static bool equals_base(struct plan *plan, const struct change *change, const struct node *here)
{
	AUTO_ENTRY struct node old = ENTRY_INIT;

	if (!change_base_is_known(change) || here->st.st_mode != change->old_mode ||
	    (change->old_size != SIZE_UNKNOWN && change->old_size != (uint64_t)here->st.st_size))
		return false;
	if (host_git_find_old(&plan->host_git, change, &old) == 0)
		return entry_same(&old, here);
	return change_digest_matches(change, here);
}

static enum verdict judge_absent(const struct change *change)
{
	if (!change->new_mode || (S_ISDIR(change->old_mode) && S_ISDIR(change->new_mode)))
		return VERDICT_PRESENT;
	/* Both sides removed what was there, or a swap of a file and a folder was interrupted. */
	if (S_ISDIR(change->old_mode) || S_ISDIR(change->new_mode))
		return VERDICT_WRITE;
	return change->old_mode || !change_base_is_known(change) ? VERDICT_CONFLICT : VERDICT_WRITE;
}

static enum verdict judge_folder(const struct plan *plan, const struct change *change, mode_t here)
{
	if (here == change->new_mode)
		return VERDICT_PRESENT;
	if (!S_ISDIR(change->new_mode))
		return S_ISDIR(change->old_mode) ? VERDICT_WRITE : VERDICT_CONFLICT;
	/* A folder gets its mode last. */
	if (plan_journal_entry(plan, change)->state == JOURNAL_STARTED)
		return VERDICT_WRITE;
	/* Both sides made it, and the host's mode stays. */
	if (!S_ISDIR(change->old_mode))
		return VERDICT_PRESENT;
	return change_base_is_known(change) && here == change->old_mode ? VERDICT_WRITE :
									  VERDICT_CONFLICT;
}

static bool equals_new(const struct plan *plan, const struct change *change,
		       const struct node *here)
{
	AUTO_ENTRY struct node new = ENTRY_INIT;

	return here->st.st_mode == change_written_mode(change) &&
	       change_find_new(plan->changes, change, &new) == 0 && entry_same(&new, here);
}

static enum verdict judge_file(struct plan *plan, const struct change *change,
			       const struct node *here)
{
	const bool untouched = change_is_on_host(change, &here->st);

	/* The base differs from the run's file, unless only in the bits that are never written. */
	if ((!untouched || change->new_mode != change_written_mode(change)) &&
	    equals_new(plan, change, here))
		return VERDICT_PRESENT;
	if (!untouched && !equals_base(plan, change, here))
		return VERDICT_CONFLICT;
	plan_ruling(plan, change)->seen_is_base = !plan->changes->layers.v[change->layer].digest;
	return VERDICT_WRITE;
}

static enum verdict compare_with_host(struct plan *plan, const struct change *change)
{
	const struct change_target target = plan_target(plan, change);
	AUTO_ENTRY struct node here = ENTRY_INIT;
	int r = entry_find(&here, target.top, target.path, true);

	plan_ruling(plan, change)->behind_file = r == -ENOTDIR;
	if (r == -ENOENT || r == -ENOTDIR)
		return judge_absent(change);
	if (r < 0)
		return VERDICT_CONFLICT;
	plan_ruling(plan, change)->seen = stamp_of(&here.st);
	return S_ISDIR(here.st.st_mode) ? judge_folder(plan, change, here.st.st_mode) :
					  judge_file(plan, change, &here);
}

static const char *describe_conflict(const struct plan *plan, const struct change *change)
{
	return plan_ruling(plan, change)->seen.mode || !change->old_mode ?
		       "the host changed it too" :
		       "the host deleted it";
}

static void judge(struct plan *plan, const struct change *change)
{
	const char *why = why_held(plan, change);
	const bool has_place = change_can_be_written(change) && plan_target(plan, change).top >= 0;
	const enum verdict verdict = has_place ? compare_with_host(plan, change) : VERDICT_HELD;

	if (verdict != VERDICT_PRESENT && why)
		plan_rule(plan, change, VERDICT_HELD, why);
	else
		plan_rule(plan, change, verdict,
			  verdict == VERDICT_CONFLICT ? describe_conflict(plan, change) : NULL);
}

void plan_judge(struct plan *plan)
{
	for (size_t i = 0; i < plan->changes->n; i++)
		if (plan->request->chosen[i])
			judge(plan, &plan->changes->v[i]);
}

struct emptying {
	const struct plan *plan;
	const char *folder;
};

static int check_goes(const struct tree_entry *entry, void *arg)
{
	const struct emptying *e = arg;
	AUTO_FREE char *path = path_join(e->folder, entry->path);
	const struct change *change = changes_find(e->plan->changes, path);

	return change && plan_ruling(e->plan, change)->verdict == VERDICT_WRITE ? 0 : -ENOTEMPTY;
}

static bool folder_empties(const struct plan *plan, const struct change_target *target)
{
	static const struct tree_visitor visitor = { .visit = check_goes };
	AUTO_ENTRY struct node here = ENTRY_INIT;

	return entry_find(&here, target->top, target->path, false) == 0 &&
	       tree_walk(here.fd, ".", -1, &visitor,
			 &(struct emptying){ plan, target->change->path }, NULL) == 0;
}

/* Whether the file that the host has on the way to the target is to become a folder. */
static bool way_is_cleared(const struct plan *plan, const struct change_target *target)
{
	AUTO_FREE char *path = xstrdup(target->change->path);
	const size_t top_len = strlen(path) - strlen(target->path);
	AUTO_ENTRY struct node here = ENTRY_INIT;
	const struct change *blocker;

	for (char *slash; here.fd < 0 && (slash = strrchr(path + top_len, '/'));) {
		*slash = '\0';
		(void)!entry_find(&here, target->top, path + top_len, true);
	}
	blocker = changes_find(plan->changes, path);
	return blocker && S_ISDIR(blocker->new_mode) &&
	       plan_ruling(plan, blocker)->verdict == VERDICT_WRITE;
}

void plan_check_room(const struct plan *plan, const struct change *change)
{
	const struct change_target target = plan_target(plan, change);
	const struct ruling *ruling = plan_ruling(plan, change);

	if (!change->new_mode ||
	    (ruling->verdict != VERDICT_WRITE && ruling->verdict != VERDICT_CONFLICT))
		return;
	if (ruling->behind_file && !way_is_cleared(plan, &target))
		plan_rule(plan, change, VERDICT_CONFLICT, plan_path_blocked);
	else if (S_ISDIR(ruling->seen.mode) && !S_ISDIR(change->new_mode) &&
		 !folder_empties(plan, &target))
		plan_rule(plan, change, VERDICT_CONFLICT, "the host's folder there is not empty");
}
