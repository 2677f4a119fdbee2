/*
 * A new held-back path outside git's folders. A file stays if it is known to be the user's, for as
 * long as it is so: the agent may have put it there, and kept a way to write to it.
 *
 * A folder alone does no harm, and a program that has made one must be able to fill it. So it stays
 * open, and each file in it is judged. One that cannot be settled yet waits in RUN/live/waiting.
 */
#include <fcntl.h>
#include <string.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/fs.h"
#include "base/path.h"
#include "base/tree_entry.h"
#include "overlay/live/guard.h"

#define WAITING "waiting"
#define WAITING_MAX 200
#define OPEN_MAX 200
#define FILLED_MS 300 /* after the last file came to a folder */

/* The outermost one that is the path or holds it, or NULL. */
static const char *find_open(const struct guarded_tree *tree, const char *path)
{
	const char *found = NULL;

	for (size_t i = 0; i < tree->open.n; i++)
		if (path_below(path, tree->open.v[i]) &&
		    (!found || strlen(tree->open.v[i]) < strlen(found)))
			found = tree->open.v[i];
	return found;
}

bool arrivals_is_in_open_folder(const struct guarded_tree *tree, const char *path)
{
	const char *folder = find_open(tree, path);

	return folder && strcmp(folder, path) != 0 &&
	       held_back_path(&tree->rules.held_back, path, false);
}

/* The path from the top of the nearest work tree, such as one that `git worktree add` has made. */
static const char *from_work_tree(const struct guarded_tree *tree, const char *path)
{
	const char *rest = path;

	for (const char *slash = path; (slash = strchr(slash, '/')); slash++) {
		AUTO_FREE char *dot_git = xasprintf("%.*s/.git", (int)(slash - path), path);

		if (faccessat(tree->rules.top, dot_git, F_OK, AT_SYMLINK_NOFOLLOW) == 0)
			rest = slash + 1;
	}
	return rest;
}

/* A file that is not whole counts only while it may still be growing. */
static enum likeness compare(const struct guarded_tree *tree, int top, const char *path)
{
	const bool growing = guard_is_being_written(top, path);
	AUTO_ENTRY struct node file = ENTRY_INIT;
	AUTO_BUF struct buf text = { 0 };
	enum likeness likeness;

	if (entry_find(&file, top, path, false) < 0 || file.st.st_nlink != 1 ||
	    guard_read_text(top, path, &text) < 0)
		return LIKE_NONE;
	likeness = known_compare(&tree->guard->history.known, from_work_tree(tree, path),
				 file.st.st_mode, &text);
	if (likeness == LIKE_START &&
	    (tree->guard->phase == GUARD_ENDING ||
	     (text.len && !growing && !guard_is_being_written(top, path))))
		return LIKE_NONE;
	return likeness;
}

enum likeness arrivals_compare(const struct guarded_tree *tree, const char *path)
{
	return tree == tree->guard->trees ? compare(tree, tree->rules.top, path) : LIKE_NONE;
}

static int open_waiting(const struct guard *guard)
{
	return aside_make_way(guard->live, WAITING "/");
}

static bool put_to_wait(struct guarded_tree *tree, const char *path)
{
	AUTO_CLOSE int waiting = open_waiting(tree->guard);
	struct error err;
	int r;

	if (tree->waiting.n >= WAITING_MAX ||
	    faccessat(waiting, path, F_OK, AT_SYMLINK_NOFOLLOW) == 0 || errno != ENOENT)
		return false;
	r = guard_move(tree->guard, tree->rules.top, path, waiting, path, &err);
	if (r < 0 && r != -ENOENT)
		guard_fail(tree->guard, "%s; remove it before you use the workspace", err.text);
	if (r == 0)
		strv_push(&tree->waiting, path);
	tree->arrived_ms = clock_now_ms();
	return true;
}

static char *take_waiting(struct guarded_tree *tree, size_t i)
{
	char *path = tree->waiting.v[i];

	tree->waiting.v[i] = tree->waiting.v[--tree->waiting.n];
	tree->waiting.v[tree->waiting.n] = NULL;
	return path;
}

/* Sets the path aside as one, with all that was taken from it. */
static void turn_away(struct guarded_tree *tree, const char *name)
{
	AUTO_FREE char *path = xstrdup(name);
	AUTO_CLOSE int waiting = open_waiting(tree->guard), kept = guard_next_place(tree->guard);
	struct error err;
	int r = -ENOENT;

	if (strv_contains(&tree->open, path))
		r = guard_move(tree->guard, tree->rules.top, path, kept, path, &err);
	guard_see_gone(tree, path);
	for (size_t i = tree->waiting.n; i-- > 0;) {
		AUTO_FREE char *file = NULL;

		if (!path_below(tree->waiting.v[i], path))
			continue;
		file = take_waiting(tree, i);
		if (r == 0 || r == -ENOENT)
			r = guard_move(tree->guard, waiting, file, kept, file, &err);
	}
	guard_tell_set_aside(tree, path, NOTE_SET_ASIDE, r, &err);
}

static bool is_unknown_folder(const struct guarded_tree *tree, const char *folder)
{
	return folder && !held_names_exempt_folder(&tree->rules.held_back.names, folder) &&
	       !known_has_path(&tree->guard->history.known, from_work_tree(tree, folder));
}

static bool let_back(struct guarded_tree *tree, int waiting, const char *path)
{
	const char *name = basename(path);
	AUTO_FREE char *folder = xstrndup(path, (size_t)(name - path));
	AUTO_ENTRY struct node to = ENTRY_INIT, from = ENTRY_INIT;

	return compare(tree, waiting, path) >= LIKE_SEEN &&
	       entry_find(&to, tree->rules.top, folder, false) == 0 &&
	       entry_find(&from, waiting, folder, false) == 0 &&
	       aside_move_back(from.fd, name, to.fd) == 0;
}

bool arrivals_settle(struct guarded_tree *tree)
{
	const bool ending = tree->guard->phase == GUARD_ENDING;
	AUTO_CLOSE int waiting = tree->waiting.n ? open_waiting(tree->guard) : -1;

	if (ending && (tree->waiting.n || tree->open.n))
		live_history_wait(&tree->guard->history);
	if (tree->guard->history.lister)
		return tree->waiting.n;
	for (size_t i = tree->waiting.n; i-- > 0; i = MIN(i, tree->waiting.n)) {
		const char *path = tree->waiting.v[i], *folder = find_open(tree, path);

		if (let_back(tree, waiting, path))
			free(take_waiting(tree, i));
		else if (!is_unknown_folder(tree, folder))
			turn_away(tree, path);
		else if (ending || clock_now_ms() - tree->arrived_ms >= FILLED_MS)
			turn_away(tree, folder);
	}
	for (size_t i = tree->open.n; ending && i-- > 0; i = MIN(i, tree->open.n))
		if (is_unknown_folder(tree, find_open(tree, tree->open.v[i])))
			turn_away(tree, find_open(tree, tree->open.v[i]));
	return tree->waiting.n;
}

static bool is_empty_file(const struct guarded_tree *tree, const char *path)
{
	struct stat st;

	return guard_stat(tree, path, &st) && S_ISREG(st.st_mode) && !st.st_size;
}

static enum guard_sequel refuse(struct guarded_tree *tree, const char *path)
{
	const char *folder = find_open(tree, path);
	const bool in_unknown = is_unknown_folder(tree, folder);

	if ((in_unknown || tree->guard->history.lister) && put_to_wait(tree, path))
		return SEQUEL_NONE;
	if (in_unknown && tree->waiting.n >= WAITING_MAX)
		turn_away(tree, folder);
	else
		guard_set_aside(tree, path, NULL);
	return SEQUEL_NONE;
}

/* In another work tree it is only watched, so that the agent can remove that again. */
static bool admit(struct guarded_tree *tree, const char *path)
{
	const size_t len = (size_t)(from_work_tree(tree, path) - path);
	AUTO_FREE char *work_tree = len ? xstrndup(path, len - 1) : NULL;

	if (work_tree && tree->guard->phase == GUARD_ENDING)
		closing_name(tree->guard, NOTE_WORK_TREE, work_tree);
	return work_tree ? guard_tolerate(tree, path) : guard_admit(tree, path);
}

enum guard_sequel arrivals_judge(struct guarded_tree *tree, const char *path, mode_t type)
{
	struct guard *guard = tree->guard;

	if (tree != guard->trees || !held_back_path(&tree->rules.held_back, path, false) ||
	    strcasestr(path, ".git/")) {
		guard_set_aside(tree, path, NULL);
		return SEQUEL_NONE;
	}
	if (guard->phase == GUARD_ENDING)
		live_history_wait(&guard->history);
	if (S_ISDIR(type) && !strv_contains(&tree->open, path) && tree->open.n < OPEN_MAX)
		strv_push(&tree->open, path);
	if (S_ISDIR(type) && strv_contains(&tree->open, path))
		return SEQUEL_ENTER;
	if (S_ISREG(type) && arrivals_compare(tree, path) && admit(tree, path))
		return SEQUEL_WATCH_FILE;
	/* Its writer has only just begun, and what it writes will bring it before us again. */
	if (guard->phase == GUARD_RUNNING && is_empty_file(tree, path) &&
	    guard_is_being_written(tree->rules.top, path))
		return SEQUEL_WATCH_FILE;
	return refuse(tree, path);
}
