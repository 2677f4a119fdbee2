#include "overlay/changes/apply.h"

#include <fcntl.h>
#include <string.h>
#include <sys/file.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/path.h"
#include "base/text.h"
#include "base/tree.h"
#include "overlay/changes/git_index.h"
#include "overlay/changes/git_objects.h"
#include "overlay/changes/held_back.h"
#include "overlay/changes/write.h"

struct applier {
	const struct changes *changes;
	const struct apply_request *request;
	struct ruling *rulings;
	int top, repository;
};

static struct change_target target_of(const struct applier *a, const struct change *change)
{
	if (a->changes->layers.v[change->layer].repository)
		return (struct change_target){ change, a->repository,
					       change->path + strlen(".git/") };
	return (struct change_target){ change, a->top, change->path };
}

static struct ruling *ruling_of(const struct applier *a, const struct change *change)
{
	return &a->rulings[change - a->changes->v];
}

/* The nearest change to a folder above it, or NULL. */
static const struct change *change_above(const struct applier *a, const struct change *change)
{
	AUTO_FREE char *path = xstrdup(change->path);
	const struct change *above = NULL;

	for (char *slash; !above && (slash = strrchr(path, '/'));) {
		*slash = '\0';
		above = changes_find(a->changes, path);
	}
	return above;
}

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

static const char *why_held(const struct applier *a, const struct held_back *held_back,
			    const struct change *change, const struct change *above)
{
	if (!change_can_be_written(change))
		return change->flags & CHANGE_TOO_DEEP ? "its path is too long" :
							 "not a file, folder or symlink";
	if (target_of(a, change).top < 0)
		return "it belongs to the worktree's repository";
	/* Changes inside a folder that is held back are held back with it. */
	if (above && ruling_of(a, above)->verdict == VERDICT_HELD &&
	    !(S_ISDIR(above->old_mode) && S_ISDIR(above->new_mode)))
		return ruling_of(a, above)->why;
	return a->request->trust ? NULL : held_back_reason(held_back, change);
}

static struct ruling judge(const struct applier *a, const struct held_back *held_back,
			   const struct change *change)
{
	const struct change_target target = target_of(a, change);
	const struct change *above = change_above(a, change);
	const char *why = why_held(a, held_back, change, above);
	enum target_state state = target.top < 0 || !change_can_be_written(change) ?
					  TARGET_UNCHANGED :
					  target_examine(a->changes, &target);

	if (state == TARGET_UP_TO_DATE)
		return (struct ruling){ VERDICT_PRESENT, NULL };
	if (why)
		return (struct ruling){ VERDICT_HELD, why };
	if (state == TARGET_BLOCKED &&
	    !(above && S_ISDIR(above->new_mode) && ruling_of(a, above)->verdict == VERDICT_WRITE))
		return (struct ruling){ VERDICT_CONFLICT, "a file or symlink is in the way" };
	if (state != TARGET_CONFLICT || a->request->force)
		return (struct ruling){ VERDICT_WRITE, NULL };
	if (is_git_index(change) && run_only_refreshed_index(a->changes, change))
		return (struct ruling){ VERDICT_PRESENT, NULL };
	if (is_git_index(change) && host_only_refreshed_index(a->changes, &target))
		return (struct ruling){ VERDICT_WRITE, NULL };
	return (struct ruling){ VERDICT_CONFLICT, "the host changed it too" };
}

struct emptying {
	const struct applier *applier;
	const char *folder;
};

static int check_goes(const struct tree_entry *entry, void *arg)
{
	const struct emptying *e = arg;
	AUTO_FREE char *path = path_join(e->folder, entry->path);
	const struct change *change = changes_find(e->applier->changes, path);

	return change && ruling_of(e->applier, change)->verdict == VERDICT_WRITE ? 0 : -ENOTEMPTY;
}

/* A file can take a folder's place only if all in the folder goes. */
static void check_room(const struct applier *a, const struct change *change)
{
	static const struct tree_visitor visitor = { .visit = check_goes };
	const struct change_target target = target_of(a, change);
	AUTO_ENTRY struct node here = ENTRY_INIT;

	if (ruling_of(a, change)->verdict == VERDICT_WRITE && change->new_mode &&
	    !S_ISDIR(change->new_mode) && entry_find(&here, target.top, target.path, false) == 0 &&
	    S_ISDIR(here.st.st_mode) &&
	    tree_walk(here.fd, ".", -1, &visitor, &(struct emptying){ a, change->path }, NULL) < 0)
		*ruling_of(a, change) =
			(struct ruling){ VERDICT_CONFLICT, "the host's folder there is not empty" };
}

static bool judge_all(const struct applier *a)
{
	const struct changes *changes = a->changes;
	AUTO_HELD_BACK struct held_back held_back = { 0 };
	bool clear = true;

	held_back_open(&held_back, changes, a->request->folder);
	for (size_t i = 0; i < changes->n; i++)
		a->rulings[i] = a->request->chosen[i] ? judge(a, &held_back, &changes->v[i]) :
							(struct ruling){ VERDICT_UNCHOSEN, NULL };
	for (size_t i = 0; i < changes->n; i++) {
		check_room(a, &changes->v[i]);
		clear &= a->rulings[i].verdict != VERDICT_CONFLICT;
	}
	return clear;
}

/* Holding one back would leave a branch that leads nowhere, so nothing is written. */
static int check_objects(const struct applier *a, struct error *err)
{
	const struct changes *changes = a->changes;

	for (size_t i = 0; !a->request->trust && i < changes->n; i++)
		if (a->rulings[i].verdict == VERDICT_WRITE &&
		    !git_objects_are_valid(changes, &changes->v[i]))
			return fail(
				err, EBADMSG,
				"%.300s does not hold the git objects that it names, so name the "
				"paths outside .git",
				changes->v[i].path);
	return 0;
}

static int write_all_ruled(const struct applier *a, struct error *err)
{
	const struct changes *changes = a->changes;
	AUTO_FREE struct change_target *v = NULL;
	size_t n = 0;
	/* A crashed run has no list yet, and one made after a part is written would differ. */
	int r = changes->saved || !changes->at_rest ? 0 : changes_save(changes, err);

	for (const struct change *c = changes->v; r == 0 && c && c < changes->v + changes->n; c++) {
		if (ruling_of(a, c)->verdict != VERDICT_WRITE)
			continue;
		change_keep_old(changes, c);
		ARRAY_PUSH(v, n, target_of(a, c));
	}
	return r ?: changes_write(changes, v, n, WRITE_AS_EDIT, err);
}

static int open_repository(const struct layers *layers)
{
	for (size_t i = 0; i < layers->n; i++)
		if (layers->v[i].repository)
			return layer_open_base(&layers->v[i]);
	return -1;
}

int apply_changes(const struct changes *changes, const struct apply_request *request,
		  struct ruling *rulings, struct error *err)
{
	AUTO_CLOSE int repository = request->elsewhere ? -1 : open_repository(&changes->layers);
	AUTO_CLOSE int top =
		kernel_open(AT_FDCWD, request->folder, O_RDONLY | O_DIRECTORY, RESOLVE_NO_SYMLINKS);
	const struct applier a = { changes, request, rulings, top, repository };

	if (top < 0)
		return fail_errno(err, "cannot open %s", request->folder);
	/* Two at once would each miss the other's conflicts. Some filesystems have no such lock. */
	(void)TEMP_FAILURE_RETRY(flock(top, LOCK_EX));
	if (!judge_all(&a))
		return 0;
	return check_objects(&a, err) ?: request->dry_run ? 0 : write_all_ruled(&a, err);
}
