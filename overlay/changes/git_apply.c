#include "overlay/changes/git_apply.h"

#include <string.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/path.h"
#include "base/text.h"
#include "overlay/changes/git_index.h"
#include "overlay/changes/git_objects.h"

static bool is_git_index(const struct change *change)
{
	return change_in_git(change) && text_ends_with(change->path, "/index") &&
	       !strstr(change->path, "/refs/");
}

/* `git status` rewrites the index. If nothing else in .git changed, that is all it was. */
static bool run_only_refreshed_index(const struct changes *changes, const struct change *index)
{
	const char *git = strcasestr(index->path, ".git/");
	AUTO_FREE char *folder = xasprintf("%.*s.git", (int)(git - index->path), index->path);

	for (const struct change *c = changes_first_in(changes, folder);
	     c && c < changes->v + changes->n && path_below(c->path, folder); c++)
		if (c != index)
			return false;
	return true;
}

/*
 * Whether the host has staged nothing and, by its reflog, neither committed nor switched branches.
 * A reflog that the run changed too gets its own conflict check.
 */
static bool host_only_refreshed_index(const struct changes *changes,
				      const struct change_target *index)
{
	const char *path = index->change->path;
	AUTO_FREE char *in_run =
		xasprintf("%.*s/logs/HEAD", (int)(strrchr(path, '/') - path), path);
	AUTO_FREE char *folder = path_join(FD_PATH(index->top), index->path), *reflog = NULL;
	struct stat st;

	*strrchr(folder, '/') = '\0';
	reflog = path_join(folder, "logs/HEAD");
	if (!changes_find(changes, in_run) &&
	    (stat(reflog, &st) < 0 ||
	     timespec_ns(&st.st_ctim) > timespec_ns(&changes->layers.started)))
		return false;
	return git_index_is_clean(folder);
}

/* Holding one back would leave a branch that leads nowhere, so nothing is written. */
static int check_objects(const struct plan *plan, struct error *err)
{
	const struct changes *changes = plan->changes;

	for (size_t i = 0; !plan->request->trust && i < changes->n; i++)
		if (plan->rulings[i].verdict == VERDICT_WRITE &&
		    !git_objects_are_valid(changes, &changes->v[i]))
			return fail(
				err, EBADMSG,
				"%.300s does not hold the git objects that it names, so name the "
				"paths outside .git",
				changes->v[i].path);
	return 0;
}

static void settle_conflict(const struct plan *plan, const struct change *change)
{
	const struct change_target target = plan_target(plan, change);

	if (plan->request->force)
		plan_overwrite(plan, change);
	else if (is_git_index(change) && run_only_refreshed_index(plan->changes, change))
		plan_rule(plan, change, VERDICT_PRESENT, NULL);
	else if (is_git_index(change) && host_only_refreshed_index(plan->changes, &target))
		plan_rule(plan, change, VERDICT_WRITE, NULL);
}

int git_apply_plan(struct plan *plan, struct git_apply **out, struct error *err)
{
	for (size_t i = 0; i < plan->changes->n; i++)
		if (plan->rulings[i].verdict == VERDICT_CONFLICT &&
		    change_in_git(&plan->changes->v[i]))
			settle_conflict(plan, &plan->changes->v[i]);
	return check_objects(plan, err);
}

int git_apply_write(struct git_apply *git, struct plan *plan, struct error *err)
{
	return 0;
}

void git_apply_free(struct git_apply *git)
{
}
