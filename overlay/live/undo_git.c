/* New objects stay, so that the run's commits can be had again. So does other work trees' work. */
#include <fcntl.h>
#include <fnmatch.h>
#include <string.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/path.h"
#include "base/text.h"
#include "base/tree.h"
#include "overlay/git/locate.h"
#include "overlay/live/undo.h"

static bool is_new_object(const struct change *change)
{
	static const char *const patterns[] = { "*/objects/[0-9a-f][0-9a-f]",
						"*/objects/[0-9a-f][0-9a-f]/*",
						"*/objects/pack/pack-*", "*/lfs/objects/*" };

	for (size_t i = 0; !change->old_mode && i < ARRAY_LEN(patterns); i++)
		if (text_after(change->path, ".git/") && !fnmatch(patterns[i], change->path, 0))
			return true;
	return false;
}

/* `own` starts the paths of that work tree's HEAD and index. */
static void add_work_tree(const char *workspace, const char *git_dir, const char *own,
			  struct strv *paths)
{
	static const char *const names[] = { "HEAD", "index", "logs/HEAD", "ORIG_HEAD" };
	AUTO_FREE char *branch = git_read_line(git_dir, "HEAD", "ref: ");
	AUTO_GIT_PLACE struct git_place place = { 0 };

	if (!git_place_of(&place, git_dir) || !git_place_is_mutual(&place) ||
	    path_below(place.work_tree, workspace))
		return;
	if (strcmp(own, ".git") != 0)
		strv_push(paths, own);
	for (size_t i = 0; i < ARRAY_LEN(names); i++)
		strv_take(paths, path_join(own, names[i]));
	if (branch) {
		strv_take(paths, path_join(".git", branch));
		strv_take(paths, path_join(".git/logs", branch));
	}
}

static void find_other_work_trees(const struct layers *layers, struct strv *paths)
{
	const char *workspace = layers->v[0].source;
	AUTO_FREE char *common =
		layers->n > 1 ? xstrdup(layers->v[1].source) : path_join(workspace, ".git");
	AUTO_FREE char *linked = path_join(common, "worktrees");
	AUTO_CLOSE int dir = kernel_open(AT_FDCWD, linked, O_PATH, RESOLVE_NO_SYMLINKS);
	AUTO_STRV struct strv names = { 0 };

	if (layers->n > 1)
		add_work_tree(workspace, common, ".git", paths);
	(void)!tree_list(dir, &names);
	for (size_t i = 0; i < names.n; i++) {
		AUTO_FREE char *git_dir = path_join(linked, names.v[i]);
		AUTO_FREE char *own = path_join(".git/worktrees", names.v[i]);

		add_work_tree(workspace, git_dir, own, paths);
	}
}

void undo_spare_git(const struct undo *undo, bool *wanted)
{
	const struct changes *changes = undo->changes;
	const struct change *head = changes_find(changes, ".git/HEAD");
	const bool had_repository = !head || head->old_mode;
	AUTO_STRV struct strv others = { 0 };

	if (!undo->named)
		find_other_work_trees(&changes->layers, &others);
	for (size_t i = 0; had_repository && i < changes->n; i++) {
		const struct change *change = &changes->v[i];

		wanted[i] &= !is_new_object(change);
		for (size_t k = 0; wanted[i] && change->new_mode && k < others.n; k++) {
			if (path_below(change->path, others.v[k])) {
				wanted[i] = false;
				undo->outcomes[i] = UNDO_LEFT;
			}
		}
	}
}
