/* Brings each entry of the workspace before the guard: all at the start, and then each new one. */
#include <dirent.h>
#include <fcntl.h>
#include <poll.h>
#include <search.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/random.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/fs.h"
#include "base/path.h"
#include "overlay/live/guard.h"

#define FOLDER_EVENTS (IN_CREATE | IN_MOVED_TO | IN_DELETE | IN_MOVED_FROM | IN_ATTRIB)
#define FILE_EVENTS (IN_MODIFY | IN_CLOSE_WRITE)
#define FOLDER_PATH_MAX 3839
#define LOOK_AGAIN_MS 250 /* on average; an agent that knew when could be harmless just then */
#define ROUND_MAX_S 10	  /* of our own processor time */
#define FOLDERS_AT_ONCE 16

struct watch {
	int id;
	struct guarded_tree *tree;
	char *path; /* where it was last seen; a move brings it before us again */
};

static int compare_watches(const void *a, const void *b)
{
	return ((const struct watch *)a)->id - ((const struct watch *)b)->id;
}

static struct watch *find_watch(struct guard *guard, int id)
{
	struct watch **found = tfind(&(struct watch){ .id = id }, &guard->watches, compare_watches);

	return found ? *found : NULL;
}

/* Returns whether the watch is new. */
static bool add_watch(struct guarded_tree *tree, int fd, const char *path, uint32_t events)
{
	struct guard *guard = tree->guard;
	struct watch *watch;
	bool new;
	int id;

	if (guard->phase == GUARD_ENDING)
		return false;
	id = inotify_add_watch(guard->inotify, FD_PATH(fd), events);
	if (id < 0) {
		guard_fail(guard, "cannot watch %.400s: %s", *path ? path : "the workspace",
			   errno == ENOSPC ? "there are more folders than the sysctl "
					     "fs.inotify.max_user_watches allows; raise that" :
					     strerror(errno));
		return false;
	}
	watch = find_watch(guard, id);
	new = !watch;
	if (new) {
		watch = xmalloc(sizeof(*watch));
		*watch = (struct watch){ .id = id };
		if (!tsearch(watch, &guard->watches, compare_watches))
			out_of_memory();
	}
	free(watch->path);
	watch->path = xstrdup(path);
	watch->tree = tree;
	return new;
}

static char *path_in(const char *folder, const char *name)
{
	return *folder ? path_join(folder, name) : xstrdup(name);
}

static void judge(struct guarded_tree *tree, const char *path, mode_t type, ino_t ino)
{
	const enum guard_sequel sequel = guard_judge(tree, path, type, ino);
	AUTO_ENTRY struct node file = ENTRY_INIT;

	if (sequel == SEQUEL_ENTER && strlen(path) <= FOLDER_PATH_MAX)
		strv_push(&tree->queue, path);
	else if (sequel == SEQUEL_ENTER && tree->guard->phase == GUARD_STARTING)
		guard_fail(tree->guard, "%.200s... is too deep to be guarded", path);
	else if (sequel == SEQUEL_ENTER)
		guard_set_aside(tree, path, NULL);
	/* It may have been written to before the watch was there. */
	if (sequel == SEQUEL_WATCH_FILE && entry_find(&file, tree->rules.top, path, false) == 0 &&
	    S_ISREG(file.st.st_mode) && add_watch(tree, file.fd, path, FILE_EVENTS))
		(void)guard_judge(tree, path, type, ino);
}

static void judge_found(struct guarded_tree *tree, const char *path, const struct stat *st)
{
	if (!S_ISDIR(st->st_mode) && tree->guard->phase == GUARD_ENDING &&
	    guard_changed_during_run(tree->guard, st))
		closing_see_changed(tree, path);
	if (S_ISREG(st->st_mode) && tree->guard->phase != GUARD_STARTING)
		guard_judge_mode(tree, path, st->st_mode);
	judge(tree, path, st->st_mode & S_IFMT, st->st_ino);
}

static void judge_if_there(struct guarded_tree *tree, const char *path)
{
	AUTO_ENTRY struct node entry = ENTRY_INIT;
	const int r = entry_find(&entry, tree->rules.top, path, false);

	tree->guard->missed |= r == -EACCES;
	if (r == 0)
		judge_found(tree, path, &entry.st);
}

/* The agent cannot open up such a folder, which is often a container's volume. */
static bool is_another_users(const struct guarded_tree *tree, const char *path)
{
	struct stat st;

	return guard_stat(tree, path, &st) && st.st_uid != geteuid();
}

static DIR *open_listing(struct guarded_tree *tree, const char *path)
{
	AUTO_CLOSE int fd = kernel_open(tree->rules.top, *path ? path : ".", O_RDONLY | O_DIRECTORY,
					RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS);

	if (fd < 0 && fd != -ENOENT && fd != -ENOTDIR && fd != -ELOOP &&
	    (fd != -EACCES || !is_another_users(tree, path)))
		guard_fail(tree->guard, "cannot look into %.400s: %s", path, strerror(-fd));
	if (fd < 0)
		return NULL;
	(void)add_watch(tree, fd, path, FOLDER_EVENTS);
	return allocated(fdopendir(take_fd(&fd)));
}

static void look_through(struct guarded_tree *tree, const char *folder)
{
	DIR *listing = open_listing(tree, folder);
	AUTO_BUF struct buf path = { 0 };
	struct stat st;
	size_t len;

	if (!listing)
		return;
	buf_printf(&path, "%s%s", folder, *folder ? "/" : "");
	len = path.len;
	for (const struct dirent *e; (e = readdir(listing));) {
		if (strcmp(e->d_name, ".") == 0 || strcmp(e->d_name, "..") == 0)
			continue;
		buf_truncate(&path, len);
		buf_add_str(&path, e->d_name);
		if (e->d_type != DT_UNKNOWN && tree->guard->phase == GUARD_STARTING)
			judge(tree, path.data, DTTOIF(e->d_type), e->d_ino);
		else if (fstatat(dirfd(listing), e->d_name, &st, AT_SYMLINK_NOFOLLOW) == 0)
			judge_found(tree, path.data, &st);
		else if (errno == EACCES && !is_another_users(tree, folder))
			guard_fail(tree->guard, "cannot look into %.400s", folder);
	}
	closedir(listing);
}

/* What is queued meanwhile waits for the next round, so no flood of folders can bury one. */
static char *next_folder(struct guarded_tree *tree)
{
	if (!tree->round.n) {
		strv_free(&tree->round);
		tree->round = tree->queue;
		tree->queue = (struct strv){ 0 };
		tree->round_began = clock();
		strv_sort_unique(&tree->round);
	}
	if (tree->guard->phase == GUARD_RUNNING &&
	    clock() - tree->round_began > ROUND_MAX_S * CLOCKS_PER_SEC)
		guard_fail(tree->guard, "new folders come faster than they can be looked through");
	tree->round.n--;
	return take_ptr(tree->round.v[tree->round.n]);
}

static bool look_through_some(struct guard *guard)
{
	bool any = false;

	for (struct guarded_tree *t = guard->trees; t < guard->trees + guard->layers->n; t++) {
		for (int i = 0; i < FOLDERS_AT_ONCE && (t->round.n || t->queue.n); i++) {
			AUTO_FREE char *folder = next_folder(t);

			look_through(t, folder);
			any = true;
		}
	}
	return any;
}

static void queue_all(struct guard *guard)
{
	for (size_t i = 0; i < guard->layers->n; i++)
		strv_push(&guard->trees[i].queue, "");
}

static void see_arrival(struct guarded_tree *tree, const char *folder, const char *name)
{
	AUTO_FREE char *path = path_in(folder, name);

	judge_if_there(tree, path);
	for (const char *const *part = rules_git_parts(name); part && *part; part++) {
		AUTO_FREE char *sibling = path_in(folder, *part);

		judge_if_there(tree, sibling);
	}
}

static void see_mode(struct guarded_tree *tree, const char *path)
{
	struct stat st;

	if (guard_stat(tree, path, &st))
		guard_judge_mode(tree, path, st.st_mode);
}

static void see_event(struct guard *guard, const struct inotify_event *event)
{
	struct watch *watch = find_watch(guard, event->wd);
	AUTO_FREE char *path = watch ? xstrdup(watch->path) : NULL;

	if (event->mask & IN_Q_OVERFLOW)
		queue_all(guard);
	if (event->wd == guard->fetch_watch || (event->mask & IN_Q_OVERFLOW))
		live_history_see_fetch(&guard->history);
	guard->unseen |= !watch;
	if (!watch)
		return;
	if (event->mask & IN_IGNORED) {
		(void)tdelete(watch, &guard->watches, compare_watches);
		free(watch->path);
		free(watch);
	} else if (event->mask & (IN_DELETE | IN_MOVED_FROM)) {
		AUTO_FREE char *gone = path_in(path, event->name);

		guard_see_gone(watch->tree, gone);
	} else if (event->mask & IN_ATTRIB) {
		AUTO_FREE char *changed = path_in(path, event->len ? event->name : "");

		if (event->len && !(event->mask & IN_ISDIR))
			see_mode(watch->tree, changed);
	} else if (event->len) {
		see_arrival(watch->tree, path, event->name);
	} else {
		judge_if_there(watch->tree, path);
	}
}

static bool see_events(struct guard *guard)
{
	char events[65536] __attribute__((aligned(__alignof__(struct inotify_event))));
	const ssize_t len = read(guard->inotify, events, sizeof(events));

	for (ssize_t at = 0; at < len;) {
		const struct inotify_event *event = (const struct inotify_event *)(events + at);

		see_event(guard, event);
		at += (ssize_t)(sizeof(*event) + event->len);
	}
	return len > 0;
}

void guard_start(struct guard *guard, int init)
{
	struct error err;
	int r = live_mounts_open(&guard->mounts, init, guard->layers, &err);

	guard->inotify = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
	if (r == 0 && guard->inotify < 0)
		r = fail_errno(&err, "cannot use inotify (see fs.inotify.max_user_instances)");
	for (size_t i = 0; r == 0 && i < guard->layers->n; i++) {
		guard->trees[i] = (struct guarded_tree){ guard, .inside = guard->mounts.tops[i] };
		r = rules_open(&guard->trees[i].rules, guard->layers, &guard->layers->v[i], &err);
	}
	if (r < 0) {
		guard_fail(guard, "%s", err.text);
		return;
	}
	/* The second round finds the other names of guarded files. */
	for (int round = 0; round == 0 || (round == 1 && guard->trees[0].n_linked); round++) {
		queue_all(guard);
		while (!guard->failed && look_through_some(guard))
			continue;
	}
	while (!guard->failed && (see_events(guard) || look_through_some(guard)))
		continue;
	guard->phase = GUARD_RUNNING;
}

void guard_furnish(struct guard *guard)
{
	settings_keep_fetch_head(guard);
	aids_start(guard);
}

static bool look_again(struct guard *guard)
{
	bool more = guard_catch_up(guard);

	if (guard->missed)
		queue_all(guard);
	guard->missed = false;
	for (size_t i = 0; i < guard->layers->n; i++)
		more |= guard_look_again(&guard->trees[i]);
	return more;
}

static uint64_t next_look_ms(void)
{
	uint8_t luck = 0;

	(void)!getrandom(&luck, sizeof(luck), 0);
	return clock_now_ms() + 2 * LOOK_AGAIN_MS * luck / UINT8_MAX;
}

static void settle_waiting(struct guard *guard)
{
	(void)guard_catch_up(guard);
	(void)arrivals_settle(guard->trees);
}

/* What waited for the lister is settled at once, since the host's git may be at work on it. */
static void learn(struct guard *guard, bool listed)
{
	(void)live_history_update(&guard->history);
	if (listed)
		settle_waiting(guard);
	if (listed || guard->unseen)
		aids_update_git(guard);
	seen_update(guard);
}

/* Events come between the folders of the queue, so that a large new tree delays nothing else. */
void guard_run(struct guard *guard, int init)
{
	struct pollfd fds[] = { { init, POLLIN, 0 },
				{ guard->inotify, POLLIN, 0 },
				{ -1, POLLIN, 0 } };
	bool busy = true, waiting = true;

	(void)live_history_update(&guard->history);
	for (uint64_t due_ms = 0; !fds[0].revents;) {
		const uint64_t now_ms = clock_now_ms();
		const int pause_ms = (int)(MAX(due_ms, now_ms) - now_ms);

		fds[2].fd = guard->history.lister_done;
		(void)poll(fds, ARRAY_LEN(fds), busy ? 0 : waiting ? pause_ms : -1);
		waiting |= see_events(guard);
		busy = look_through_some(guard);
		if (clock_now_ms() >= due_ms) {
			waiting = look_again(guard);
			due_ms = next_look_ms();
		}
		learn(guard, fds[2].revents);
	}
	/* Nothing moves now, so one more look at all finds whatever the events did not show. */
	guard->phase = GUARD_ENDING;
	settle_waiting(guard);
	queue_all(guard);
	while (see_events(guard) || look_through_some(guard))
		continue;
	(void)look_again(guard);
	for (size_t i = 0; i < guard->layers->n; i++)
		settings_keep_private(&guard->trees[i]);
	settings_free_fetch_head(guard);
	aids_end(guard);
	closing_check_repository(guard);
	live_history_close(&guard->history);
}
