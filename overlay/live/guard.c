#include "overlay/live/guard.h"

#include <fcntl.h>
#include <string.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/fs.h"
#include "base/path.h"
#include "base/tree.h"

#define SAVE_MS 100 /* from the old file's going to the new one's coming */
#define TOLERATED_MAX 1000

static struct guarded *find_guarded(const struct guarded_tree *tree, const char *path)
{
	for (struct guarded *g = tree->v; g && g < tree->v + tree->n; g++)
		if (strcmp(g->path, path) == 0)
			return g;
	return NULL;
}

static bool is_in_guarded_folder(const struct guarded_tree *tree, const char *path)
{
	for (const struct guarded *g = tree->v; g && g < tree->v + tree->n; g++)
		if (!g->gone_ms && *(path_below(path, g->path) ?: ""))
			return true;
	return false;
}

static int pin_folders(struct guarded_tree *tree, const char *path)
{
	for (const char *slash = path; (slash = strchr(slash, '/')); slash++) {
		AUTO_FREE char *folder = xstrndup(path, (size_t)(slash - path));
		int r;

		if (strv_contains(&tree->pinned, folder))
			continue;
		if ((r = live_mounts_pin(&tree->guard->mounts, tree->inside, folder)) < 0)
			return r;
		strv_push(&tree->pinned, folder);
	}
	return 0;
}

static int mount_over(const struct guarded_tree *tree, const struct guarded *g)
{
	if (g->rule == RULE_HIDDEN)
		return live_mounts_hide(&tree->guard->mounts, tree->inside, g->path);
	return g->rule == RULE_SETTINGS ? settings_mount(tree, g) :
					  live_mounts_make_read_only(tree->inside, g->path);
}

static ino_t inode_of(const struct guarded_tree *tree, const char *path)
{
	struct stat st;

	return guard_stat(tree, path, &st) ? st.st_ino : 0;
}

/* Returns whether the path is now out of the agent's reach. */
static bool protect(struct guarded_tree *tree, struct guarded *g)
{
	int r;

	g->gone_ms = 0;
	r = pin_folders(tree, g->path);
	if (r == 0 && g->rule != RULE_COVERED && !live_mounts_has(tree->inside, g->path))
		r = mount_over(tree, g);
	if (r < 0 && r != -ENOENT)
		guard_fail(tree->guard, "cannot guard %.400s: %s", g->path, strerror(-r));
	g->ino = g->rule == RULE_HIDDEN ? inode_of(tree, g->path) : 0;
	g->seen_ns = 0;
	tree->guard->unseen = true;
	return r == 0;
}

void guard_give_up(struct guarded_tree *tree, struct guarded *g)
{
	if (live_mounts_has(tree->inside, g->path))
		live_mounts_remove(tree->inside, g->path);
	g->gone_ms = 1;
}

static int note_links(const struct tree_entry *entry, void *arg)
{
	struct guarded_tree *tree = arg;

	if (S_ISREG(entry->st.st_mode) && entry->st.st_nlink > 1)
		ARRAY_PUSH(tree->linked, tree->n_linked, entry->st.st_ino);
	return 0;
}

static void find_links(struct guarded_tree *tree, const char *path)
{
	static const struct tree_visitor finder = { .visit = note_links };
	AUTO_ENTRY struct node entry = ENTRY_INIT;

	if (entry_find(&entry, tree->rules.top, path, false) < 0)
		return;
	(void)note_links(&(struct tree_entry){ .st = entry.st }, tree);
	if (S_ISDIR(entry.st.st_mode))
		(void)!tree_walk(entry.fd, ".", -1, &finder, tree, NULL);
}

static bool is_linked(const struct guarded_tree *tree, ino_t ino)
{
	for (size_t i = 0; i < tree->n_linked; i++)
		if (tree->linked[i] == ino)
			return true;
	return false;
}

static void add_guarded(struct guarded_tree *tree, const char *path, enum rule rule)
{
	struct guarded g = { .path = xstrdup(path), .rule = rule };

	if (rule == RULE_SETTINGS && settings_load(tree, &g) < 0)
		g.rule = RULE_HELD;
	if (rule != RULE_HIDDEN && rule != RULE_COVERED)
		find_links(tree, path);
	ARRAY_PUSH(tree->v, tree->n, g);
	(void)protect(tree, &tree->v[tree->n - 1]);
}

/* The agent may be swapping it meanwhile, so it counts only as it is once the mount is on it. */
bool guard_admit(struct guarded_tree *tree, const char *path)
{
	struct guarded *g = find_guarded(tree, path);

	if (!g) {
		ARRAY_PUSH(tree->v, tree->n, (struct guarded){ xstrdup(path), .rule = RULE_HELD });
		g = &tree->v[tree->n - 1];
	}
	g->on_proof = true;
	g->replaced_ms = 0;
	if (protect(tree, g) && live_mounts_has(tree->inside, path) && arrivals_compare(tree, path))
		return true;
	guard_give_up(tree, g);
	return false;
}

void guard_name(struct guarded_tree *tree, struct guarded *g, enum note_kind kind)
{
	g->named = true;
	guard_note(tree->guard, tree->rules.layer, kind, g->path);
}

void guard_name_if_unknown(struct guarded_tree *tree, struct guarded *g)
{
	enum likeness likeness;

	if (g->named || g->rule == RULE_SETTINGS)
		return;
	likeness = arrivals_compare(tree, g->path);
	if (likeness < LIKE_COMMITTED)
		guard_name(tree, g, NOTE_REPLACED);
	else if (likeness == LIKE_COMMITTED && tree->guard->phase == GUARD_ENDING)
		guard_name(tree, g, NOTE_CHECKED_OUT);
}

static void take_save(struct guarded_tree *tree, struct guarded *g)
{
	(void)protect(tree, g);
	g->replaced_ms = clock_now_ms();
	g->on_proof = false;
	if (g->rule != RULE_HELD || !known_has_path(&tree->guard->history.known, g->path))
		guard_name_if_unknown(tree, g);
	g->exposed = true;
	if (g->rule == RULE_SETTINGS)
		settings_check(tree, g, false);
}

/* False if the path was gone for too long, so that what is there now counts as new. */
static bool keep_guarding(struct guarded_tree *tree, struct guarded *g)
{
	if (live_mounts_has(tree->inside, g->path) || g->rule == RULE_COVERED) {
		g->gone_ms = 0;
		if (g->rule == RULE_SETTINGS)
			settings_check(tree, g, !g->replaced_ms);
		if (g->ino && g->ino != inode_of(tree, g->path))
			take_save(tree, g);
		if (g->on_proof && !arrivals_compare(tree, g->path))
			guard_give_up(tree, g);
		return !g->gone_ms;
	}
	if (g->gone_ms && clock_now_ms() - g->gone_ms > SAVE_MS &&
	    !is_in_guarded_folder(tree, g->path))
		return false;
	take_save(tree, g);
	return true;
}

bool guard_changed_during_run(const struct guard *guard, const struct stat *st)
{
	const uint64_t tick_ns = 20000000;

	return timespec_ns(&st->st_ctim) + tick_ns >= timespec_ns(&guard->layers->started);
}

static bool changed_during_run(const struct guarded_tree *tree, const char *path)
{
	struct stat st;

	return !guard_stat(tree, path, &st) || guard_changed_during_run(tree->guard, &st);
}

static bool is_tolerated(struct guarded_tree *tree, const char *path, enum rule rule)
{
	AUTO_BUF struct buf text = { 0 };
	int r;

	if (rule < RULE_SETTINGS ||
	    (tree->guard->phase == GUARD_STARTING && rule < RULE_SEARCH_PATH))
		return false;
	if (rule >= RULE_REBASE &&
	    (tree->guard->phase != GUARD_ENDING || !changed_during_run(tree, path)))
		return true;
	/* Half of an index tells nothing, and closing it will bring it before us again. */
	if (rule == RULE_INDEX && tree->guard->phase == GUARD_RUNNING &&
	    guard_is_being_written(tree->rules.top, path))
		return true;
	r = guard_read_text(tree->rules.top, path, &text);
	return r == -ENOENT || (r == 0 && rules_tolerate(&tree->rules, rule, path, &text));
}

bool guard_tolerate(struct guarded_tree *tree, const char *path)
{
	if (strv_contains(&tree->tolerated, path))
		return true;
	if (tree->tolerated.n >= TOLERATED_MAX)
		return false;
	strv_push(&tree->tolerated, path);
	return true;
}

void guard_judge_mode(struct guarded_tree *tree, const char *path, mode_t mode)
{
	AUTO_ENTRY struct node file = ENTRY_INIT;

	if ((mode & (S_ISUID | S_ISGID)) && changed_during_run(tree, path) &&
	    entry_find(&file, tree->rules.top, path, false) == 0 && S_ISREG(file.st.st_mode) &&
	    chmod(FD_PATH(file.fd), file.st.st_mode & ACCESSPERMS) == 0)
		guard_note(tree->guard, tree->rules.layer, NOTE_SETID, path);
}

static bool leads_to_hidden(const struct guarded_tree *tree, const char *folder)
{
	const struct strv *hidden = &tree->rules.layer->hidden;

	for (size_t i = 0; i < hidden->n; i++)
		if (*(path_below(hidden->v[i], folder) ?: ""))
			return true;
	return false;
}

/* The host's edits of settings must reach the private copy, and hidden paths be seen to. */
static enum guard_sequel after_guarding(const struct guarded_tree *tree, const char *path,
					mode_t type, enum rule rule)
{
	if (rule == RULE_SETTINGS)
		return SEQUEL_WATCH_FILE;
	return S_ISDIR(type) && leads_to_hidden(tree, path) ? SEQUEL_ENTER : SEQUEL_NONE;
}

enum rule guard_find_rule(const struct guarded_tree *tree, const char *path, mode_t type)
{
	const enum rule rule =
		live_rules_find(&tree->rules, path, type, tree->guard->phase == GUARD_STARTING);

	if (rule == RULE_HIDDEN || rule == RULE_COVERED || !arrivals_is_in_open_folder(tree, path))
		return rule;
	return rules_is_draft(path, type) ? RULE_DRAFT : RULE_HELD;
}

enum guard_sequel guard_judge(struct guarded_tree *tree, const char *path, mode_t type, ino_t ino)
{
	const bool starting = tree->guard->phase == GUARD_STARTING;
	enum rule rule = guard_find_rule(tree, path, type);
	struct guarded *g = starting && !rule && !tree->n_linked ? NULL : find_guarded(tree, path);

	if (starting && S_ISREG(type) && is_linked(tree, ino) && !rule)
		rule = RULE_HELD;
	if (starting && S_ISSOCK(type) && !rule && !g && guard_is_served(tree->rules.top, path))
		rule = RULE_HIDDEN;
	/* The mount goes along when the host renames the draft, so that the save opens no gap. */
	if (!g && (rule == RULE_FREE || rule == RULE_DRAFT) &&
	    rules_is_copy_of_hidden(&tree->rules, path, type) &&
	    !live_mounts_has(tree->inside, path) && pin_folders(tree, path) == 0)
		(void)!live_mounts_hide(&tree->guard->mounts, tree->inside, path);
	if (rule == RULE_POINTER && strcmp(basename(path), "commondir") == 0)
		settings_spare_work_tree(tree, path);
	if (g && keep_guarding(tree, g))
		return g->on_proof ? SEQUEL_WATCH_FILE : after_guarding(tree, path, type, rule);
	if (rule == RULE_FREE || (rule == RULE_INDEX && strv_contains(&tree->unchecked, path)))
		return S_ISDIR(type) ? SEQUEL_ENTER : SEQUEL_NONE;
	if (is_tolerated(tree, path, rule) && guard_tolerate(tree, path))
		return SEQUEL_WATCH_FILE;
	if (rule == RULE_INDEX && (starting || guard_take_trust(tree, path, ino))) {
		strv_push(&tree->unchecked, path);
		return SEQUEL_NONE;
	}
	/* Only the user can write in a folder that is read-only inside, or move a mount here. */
	if (is_in_guarded_folder(tree, path)) {
		if (rule == RULE_HIDDEN)
			add_guarded(tree, path, rule);
	} else if (starting || rule == RULE_COVERED || live_mounts_has(tree->inside, path)) {
		add_guarded(tree, path, rule);
	} else if (guard_take_trust(tree, path, ino)) {
		if (!g)
			add_guarded(tree, path, rule);
		take_save(tree, g ?: &tree->v[tree->n - 1]);
	} else if (rule == RULE_HELD || rule == RULE_DRAFT) {
		return arrivals_judge(tree, path, type);
	} else {
		guard_set_aside(tree, path, NULL);
		return SEQUEL_NONE;
	}
	return after_guarding(tree, path, type, rule);
}

static void drop_beneath(struct strv *paths, const char *path)
{
	for (size_t i = paths->n; i-- > 0;) {
		if (!path_below(paths->v[i], path))
			continue;
		free(paths->v[i]);
		paths->v[i] = paths->v[--paths->n];
		paths->v[paths->n] = NULL;
	}
}

void guard_see_gone(struct guarded_tree *tree, const char *path)
{
	drop_beneath(&tree->pinned, path);
	drop_beneath(&tree->tolerated, path);
	drop_beneath(&tree->open, path);
	for (struct guarded *g = tree->v; g && g < tree->v + tree->n; g++)
		if (!g->gone_ms && path_below(g->path, path))
			g->gone_ms = clock_now_ms();
}
