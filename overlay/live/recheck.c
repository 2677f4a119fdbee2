/* Looks again at what may have changed without an event: saves, and files that may be open. */
#include <fcntl.h>

#include "base/clock.h"
#include "overlay/live/guard.h"

#define SETTLE_MS 500 /* until an editor has closed the file that it saved */
#define FOUND_OPEN_MAX 3

/* A link or a descriptor that the agent got in the unguarded moment would outlast it. */
static bool has_other_way_in(const struct guarded_tree *tree, const char *path)
{
	AUTO_ENTRY struct node entry = ENTRY_INIT;

	return entry_find(&entry, tree->rules.top, path, false) == 0 && S_ISREG(entry.st.st_mode) &&
	       (entry.st.st_nlink > 1 || guard_is_being_written(tree->rules.top, path));
}

static uint64_t ctime_of(const struct guarded_tree *tree, const char *path)
{
	struct stat st;

	return guard_stat(tree, path, &st) ? timespec_ns(&st.st_ctim) : 0;
}

static void look_into_save(struct guarded_tree *tree, struct guarded *g)
{
	const bool open = has_other_way_in(tree, g->path);

	if (g->rule == RULE_SETTINGS) {
		if (open)
			settings_put_back(tree, g);
		else
			settings_check(tree, g, true);
		return;
	}
	g->replaced_ms = 0;
	g->settled_ns = ctime_of(tree, g->path);
	tree->guard->unseen = true;
	if (open) {
		guard_give_up(tree, g);
		guard_set_aside(tree, g->path, NULL);
	} else if (!tree->guard->history.lister) {
		guard_name_if_unknown(tree, g);
	}
}

/*
 * A write through mmap() makes no event, so an open file can be harmless only while we read it.
 * Git closes its files at once, and a look seldom meets one.
 */
static bool is_kept_open(struct guarded_tree *tree, const char *path)
{
	return guard_is_being_written(tree->rules.top, path) &&
	       tree->found_open++ >= FOUND_OPEN_MAX;
}

static void look_at_tolerated(struct guarded_tree *tree, const char *path)
{
	const enum rule rule = guard_find_rule(tree, path, S_IFREG);

	if (rule != RULE_FREE && rule < RULE_REBASE && is_kept_open(tree, path))
		guard_set_aside(tree, path, NULL);
	else if (rule != RULE_INDEX)
		(void)guard_judge(tree, path, S_IFREG, 0);
}

/* Its watch is lost if the agent gives the file a second name, so its time is looked at too. */
static void look_at_proved(struct guarded_tree *tree, struct guarded *g)
{
	const uint64_t ctime_ns = ctime_of(tree, g->path);

	if (!ctime_ns || !live_mounts_has(tree->inside, g->path))
		return;
	if (is_kept_open(tree, g->path) ||
	    (ctime_ns != g->seen_ns && !arrivals_compare(tree, g->path))) {
		guard_give_up(tree, g);
		guard_set_aside(tree, g->path, NULL);
	}
	g->seen_ns = ctime_ns;
}

/* The agent could change such a file for a while, and have it as it was by the end. */
static bool look_at_unnamed_save(struct guarded_tree *tree, struct guarded *g)
{
	if (g->rule != RULE_HELD || !g->exposed || g->named || g->on_proof || g->replaced_ms ||
	    g->gone_ms)
		return false;
	if (ctime_of(tree, g->path) != g->settled_ns && live_mounts_has(tree->inside, g->path))
		guard_name(tree, g, NOTE_REPLACED);
	return true;
}

bool guard_look_again(struct guarded_tree *tree)
{
	bool more = arrivals_settle(tree) || tree->tolerated.n > 0;

	for (size_t i = 0; i < tree->tolerated.n; i++)
		look_at_tolerated(tree, tree->tolerated.v[i]);
	for (struct guarded *g = tree->v; g && g < tree->v + tree->n; g++) {
		if (g->rule == RULE_SETTINGS && g->exposed && !g->replaced_ms && !g->gone_ms) {
			if (is_kept_open(tree, g->path))
				settings_put_back(tree, g);
			more = true;
		}
		if (g->replaced_ms && !g->gone_ms &&
		    (tree->guard->phase == GUARD_ENDING ||
		     clock_now_ms() - g->replaced_ms >= SETTLE_MS))
			look_into_save(tree, g);
		more |= look_at_unnamed_save(tree, g);
		if (g->on_proof && !g->gone_ms)
			look_at_proved(tree, g);
		if ((g->exposed || g->on_proof) && !g->gone_ms &&
		    tree->guard->phase == GUARD_ENDING)
			guard_name_if_unknown(tree, g);
		more |= (g->replaced_ms || g->on_proof) && !g->gone_ms;
	}
	return more;
}
