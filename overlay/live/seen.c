/*
 * Remembers what the guarded files hold, so that it may come back after `git stash -u`, or after a
 * switch to a branch without it. These watches only say that it is time to look again.
 */
#include <string.h>
#include <sys/inotify.h>

#include "base/fs.h"
#include "base/io.h"
#include "base/path.h"
#include "base/tree.h"
#include "base/tree_entry.h"
#include "overlay/live/guard.h"

#define ENTRIES_MAX 200 /* of one guarded path */
#define DEPTH_MAX 3
#define FILE_MAX (256 << 10)

struct look {
	struct guard *guard;
	const struct guarded *top;
	uint64_t since_ns;
	size_t entries;
};

static void look_at(const struct look *look, const struct node *entry, const char *path)
{
	AUTO_BUF struct buf text = { 0 };
	AUTO_CLOSE int fd = -1;

	if (S_ISLNK(entry->st.st_mode))
		return;
	(void)inotify_add_watch(look->guard->inotify, FD_PATH(entry->fd),
				IN_MASK_ADD | IN_CLOSE_WRITE | IN_MOVED_TO | IN_CREATE);
	if (entry->st.st_size <= FILE_MAX && (fd = guard_open_entry(entry)) >= 0 &&
	    read_all(fd, FILE_MAX, &text) == 0)
		known_add_seen(&look->guard->history.known, path, entry->st.st_mode, &text,
			       !look->top->exposed);
}

static int visit(const struct tree_entry *entry, void *arg)
{
	struct look *look = arg;
	AUTO_FREE char *path = path_join(look->top->path, entry->path);
	AUTO_ENTRY struct node found = ENTRY_INIT;

	if (++look->entries > ENTRIES_MAX)
		return -E2BIG;
	if (timespec_ns(&entry->st.st_ctim) >= look->since_ns &&
	    entry_find(&found, entry->dir, entry->name, false) == 0)
		look_at(look, &found, path);
	return entry->depth < DEPTH_MAX ? 0 : TREE_SKIP;
}

/* The mount is still there after the entry was opened, so that is the entry that it guards. */
static void remember(struct guarded_tree *tree, struct guarded *g)
{
	static const struct tree_visitor visitor = { .visit = visit };
	const uint64_t coarsest_tick_ns = 2000000000;
	struct look look = { tree->guard, g, g->seen_ns, 0 };
	AUTO_ENTRY struct node entry = ENTRY_INIT;
	struct timespec now;

	(void)clock_gettime(CLOCK_REALTIME, &now);
	if (entry_find(&entry, tree->rules.top, g->path, false) < 0 ||
	    !live_mounts_has(tree->inside, g->path))
		return;
	g->seen_ns = timespec_ns(&now) - coarsest_tick_ns;
	if (timespec_ns(&entry.st.st_ctim) >= look.since_ns)
		look_at(&look, &entry, g->path);
	if (S_ISDIR(entry.st.st_mode))
		(void)!tree_walk(entry.fd, ".", -1, &visitor, &look, NULL);
}

void seen_update(struct guard *guard)
{
	struct guarded_tree *tree = guard->trees;

	if (!guard->unseen)
		return;
	guard->unseen = false;
	for (struct guarded *g = tree->v; g && g < tree->v + tree->n; g++)
		if (g->rule == RULE_HELD && !g->gone_ms && !g->replaced_ms && !g->on_proof &&
		    !strcasestr(g->path, ".git/"))
			remember(tree, g);
}
