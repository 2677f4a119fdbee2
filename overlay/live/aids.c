/* Helps everyday tools past the read-only paths. The guard relies on none of this. */
#include <fcntl.h>
#include <string.h>

#include "base/alloc.h"
#include "base/install.h"
#include "base/io.h"
#include "base/path.h"
#include "base/text.h"
#include "overlay/live/guard.h"

#define GIT_CHECK INSTALL_SHARE "changes/git-check.sh"
#define SCRIPT_MAX (1 << 20)
#define HUSKY_OWN "_"

static bool is_held_in_work_tree(const struct guarded *g)
{
	return (g->rule == RULE_HELD || g->rule == RULE_HIDDEN) && !g->gone_ms &&
	       !strcasestr(g->path, ".git/");
}

static void list_held(const struct guard *guard, struct buf *text)
{
	const struct guarded_tree *tree = guard->trees;
	const struct known *known = &guard->history.known;
	AUTO_STRV struct strv paths = { 0 };

	for (const struct guarded *g = tree->v; g && g < tree->v + tree->n; g++)
		if (is_held_in_work_tree(g))
			strv_push(&paths, g->path);
	for (const struct version *v = known->v; v && v < known->v + known->n; v++)
		if (*v->id)
			strv_push(&paths, v->path);
	strv_sort_unique(&paths);
	for (size_t i = 0, outer = 0; i < paths.n; i++)
		if (!strchr(paths.v[i], '\n') && (!i || !path_below(paths.v[i], paths.v[outer])))
			buf_printf(text, "%s\n", paths.v[outer = i]);
}

void aids_update_git(struct guard *guard)
{
	AUTO_BUF struct buf list = { 0 }, script = { 0 };
	AUTO_CLOSE int fd = -1;

	if (!guard->history.place.git_dir)
		return;
	buf_printf(&list, "%s\n", guard->layers->v->inside);
	list_held(guard, &list);
	if (!strchr(list.data, '\n')[1] && !guard->git_is_checked)
		return;
	(void)!live_mounts_copy_in(&guard->mounts, "held", &list);
	if (guard->git_is_checked)
		return;
	guard->git_is_checked = true;
	if ((fd = install_open(GIT_CHECK, O_RDONLY, NULL)) >= 0 &&
	    read_all(fd, SCRIPT_MAX, &script) == 0)
		(void)!live_mounts_wrap(&guard->mounts, "usr/bin/git", &script);
}

/* Each `npm install` has husky write this folder anew, and fails if it cannot. */
static void lend_husky(struct guard *guard, const char *husky)
{
	struct guarded_tree *tree = guard->trees;
	AUTO_FREE char *path = path_join(husky, HUSKY_OWN);
	AUTO_ENTRY struct node folder = ENTRY_INIT;

	if (entry_find(&folder, tree->rules.top, husky, false) < 0 || !S_ISDIR(folder.st.st_mode))
		return;
	if (mkdirat(folder.fd, HUSKY_OWN, 0777) == 0) {
		(void)!fchownat(folder.fd, HUSKY_OWN, folder.st.st_uid, folder.st.st_gid,
				AT_SYMLINK_NOFOLLOW);
		strv_push(&guard->made, path);
	}
	(void)!live_mounts_lend(&guard->mounts, tree->inside, path);
}

void aids_start(struct guard *guard)
{
	const struct guarded_tree *tree = guard->trees;

	for (const struct guarded *g = tree->v; g && g < tree->v + tree->n; g++)
		if (g->rule == RULE_HELD && strcmp(basename(g->path), ".husky") == 0)
			lend_husky(guard, g->path);
	aids_update_git(guard);
}

void aids_end(struct guard *guard)
{
	const struct guarded_tree *tree = guard->trees;

	for (size_t i = 0; i < guard->made.n; i++) {
		const char *path = guard->made.v[i];
		AUTO_FREE char *husky = path_folder(path);
		AUTO_ENTRY struct node folder = ENTRY_INIT;

		live_mounts_remove(tree->inside, path);
		if (entry_find(&folder, tree->rules.top, husky, false) == 0)
			(void)unlinkat(folder.fd, HUSKY_OWN, AT_REMOVEDIR);
	}
}
