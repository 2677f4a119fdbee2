/*
 * A repository's settings. Git follows a symlink to them, so inside it changes a private copy. The
 * host's git saves them by renaming, and the agent could write to the new file until it is mounted
 * over, or later through an O_PATH descriptor that it took then. So once the file has been saved in
 * that way, it may gain no setting that names a program, but on the user's word (trust.h).
 */
#include <fcntl.h>
#include <string.h>
#include <sys/inotify.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/fs.h"
#include "base/io.h"
#include "base/path.h"
#include "overlay/git/locate.h"
#include "overlay/live/guard.h"
#include "overlay/live/trust.h"

static char *private_name(const struct guarded_tree *tree, const struct guarded *g)
{
	return xasprintf("config.%s.%td", tree->rules.layer->name, g - tree->v);
}

static void assign(struct buf *to, const struct buf *from)
{
	buf_truncate(to, 0);
	buf_add(to, buf_str(from), from->len);
}

int settings_load(const struct guarded_tree *tree, struct guarded *g)
{
	const int r = guard_read_text(tree->rules.top, g->path, &g->trusted);

	assign(&g->shown, &g->trusted);
	return r;
}

int settings_mount(const struct guarded_tree *tree, const struct guarded *g)
{
	AUTO_FREE char *name = private_name(tree, g);

	return live_mounts_redirect(&tree->guard->mounts, tree->inside, g->path, name, &g->shown);
}

void settings_put_back(struct guarded_tree *tree, struct guarded *g)
{
	const char *name = basename(g->path);
	AUTO_FREE char *folder = xstrndup(g->path, (size_t)(name - g->path));
	AUTO_ENTRY struct node dir = ENTRY_INIT;
	int r;

	live_mounts_remove(tree->inside, g->path);
	guard_set_aside(tree, g->path, NULL);
	if (g->shown.len < g->trusted.len) /* it may have been read in the middle of a save */
		assign(&g->shown, &g->trusted);
	g->replaced_ms = clock_now_ms();
	g->exposed = true;
	r = entry_find(&dir, tree->rules.top, folder, false) ?:
		    write_new(dir.fd, name, 0600, g->shown.data, g->shown.len);
	if (r == 0)
		(void)!fchownat(dir.fd, name, dir.st.st_uid, dir.st.st_gid, AT_SYMLINK_NOFOLLOW);
	if ((r = r ?: settings_mount(tree, g)) < 0)
		guard_fail(tree->guard, "cannot put back %.400s: %s", g->path, strerror(-r));
}

/* The rest of the save may well be the user's. */
static void drop_programs(struct guarded_tree *tree, struct guarded *g, const struct buf *allowed,
			  const struct buf *text)
{
	AUTO_BUF struct buf rest = { 0 };

	rules_settings_drop_gained(allowed, text, &rest);
	if (!rules_settings_gained_program(allowed, &rest))
		assign(&g->shown, &rest);
	settings_put_back(tree, g);
}

void settings_check(struct guarded_tree *tree, struct guarded *g, bool settled)
{
	AUTO_FREE char *name = private_name(tree, g);
	AUTO_BUF struct buf text = { 0 }, allowed = { 0 };
	const int r = guard_read_text(tree->rules.top, g->path, &text);

	if (r == -ENOENT || (r < 0 && !g->exposed))
		return;
	live_trust_read_settings(tree->guard->live, &allowed);
	buf_add_str(&allowed, buf_str(&g->trusted));
	if (r < 0 || (g->exposed && rules_settings_gained_program(&allowed, &text))) {
		drop_programs(tree, g, &allowed, r < 0 ? &g->shown : &text);
		return;
	}
	/* A file that is no longer mounted over has been saved again since it was read. */
	if (settled && live_mounts_has(tree->inside, g->path)) {
		assign(&g->trusted, &text);
		g->replaced_ms = 0;
	} else if (settled) {
		return;
	}
	if (strcmp(buf_str(&text), buf_str(&g->shown)) == 0)
		return;
	assign(&g->shown, &text);
	if (live_mounts_copy_in(&tree->guard->mounts, name, &text) < 0)
		guard_fail(tree->guard, "cannot bring in the new %.400s", g->path);
}

void settings_keep_private(struct guarded_tree *tree)
{
	for (const struct guarded *g = tree->v; g && g < tree->v + tree->n; g++) {
		AUTO_FREE char *name = private_name(tree, g);
		AUTO_BUF struct buf text = { 0 };

		if (g->rule == RULE_SETTINGS &&
		    guard_read_text(tree->guard->mounts.scratch, name, &text) == 0 &&
		    strcmp(buf_str(&text), buf_str(&g->shown)) != 0)
			guard_set_aside(tree, g->path, &text);
	}
}

void settings_spare_work_tree(struct guarded_tree *tree, const char *commondir)
{
	AUTO_FREE char *path =
		xasprintf("%.*sgitdir", (int)(basename(commondir) - commondir), commondir);
	AUTO_FREE char *git_dir = path_join(tree->rules.layer->source, path);
	AUTO_GIT_PLACE struct git_place place = { 0 };
	AUTO_BUF struct buf text = { 0 };

	*strrchr(git_dir, '/') = '\0';
	if (live_mounts_has(tree->inside, path) || !git_place_of(&place, git_dir) ||
	    !git_place_is_mutual(&place) ||
	    path_below(place.work_tree, tree->guard->layers->v[0].source))
		return;
	buf_add_str(&text, LIVE_SCRATCH "\n");
	if (live_mounts_redirect(&tree->guard->mounts, tree->inside, path, "gitdir", &text) < 0)
		guard_fail(tree->guard, "cannot guard %.400s", path);
}

/* From the top of the last tree, which holds the repository; to be freed, or NULL. */
static char *fetch_head_path(const struct guard *guard)
{
	AUTO_FREE char *whole = path_join(guard->history.place.git_dir ?: "", "FETCH_HEAD");
	const char *path = path_below(whole, guard->layers->v[guard->layers->n - 1].source);

	return path ? xstrdup(path) : NULL;
}

void settings_free_fetch_head(struct guard *guard)
{
	AUTO_FREE char *path = fetch_head_path(guard);

	if (guard->fetch_watch > 0)
		live_mounts_remove(guard->trees[guard->layers->n - 1].inside, path);
}

void settings_keep_fetch_head(struct guard *guard)
{
	struct live_history *history = &guard->history;
	const struct guarded_tree *tree = &guard->trees[guard->layers->n - 1];
	AUTO_FREE char *path = fetch_head_path(guard);
	AUTO_BUF struct buf text = { 0 };

	if (path)
		live_history_open_fetch_head(history);
	if (history->fetch_head >= 0 && guard_read_text(tree->rules.top, path, &text) == 0 &&
	    live_mounts_redirect(&guard->mounts, tree->inside, path, "FETCH_HEAD", &text) == 0)
		guard->fetch_watch =
			inotify_add_watch(guard->inotify, FD_PATH(history->fetch_head), IN_MODIFY);
	history->trusts_fetch_head = guard->fetch_watch > 0;
}
