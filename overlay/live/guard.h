/*
 * Keeps the agent of a live workspace off the paths that the host would act on. Those that exist at
 * the start are mounted over, and their folders pinned. No mount can stand on a path that does not
 * exist, so the guard watches every folder, and moves a new one out as soon as it appears.
 *
 * inotify does not tell who acted. But the agent cannot take a mounted path away, so a file that
 * takes its place at once is the user's save, and is mounted over in turn. So is one that the user
 * brings back (trust.h), and one whose content is known to be theirs (known.h).
 */
#pragma once

#include <time.h>

#include "base/tree_entry.h"
#include "overlay/live/aside.h"
#include "overlay/live/history.h"
#include "overlay/live/inventory.h"
#include "overlay/live/mounts.h"
#include "overlay/live/rules.h"

struct guarded {
	char *path;
	enum rule rule;
	uint64_t gone_ms;     /* when the host took it away, or 0 */
	uint64_t replaced_ms; /* when the host saved it, until that has been looked into; or 0 */
	bool exposed;	      /* it was unguarded once, so the agent may hold a path to it still */
	bool named;	      /* the user has been told of that */
	bool on_proof;	      /* it came during the run, and stays while its content is known */
	ino_t ino;	      /* of a hidden one */
	uint64_t seen_ns;     /* what changed before this has been looked at */
	uint64_t settled_ns;  /* its ctime when the last save was looked into */
	struct buf shown,
		trusted; /* for RULE_SETTINGS: the host's newest, and newest that settled */
};

struct guarded_tree {
	struct guard *guard;
	struct rules rules;
	int inside;
	struct guarded *v;
	size_t n;
	struct strv pinned;
	struct strv tolerated; /* files that stay while they are harmless */
	struct strv
		unchecked; /* indexes that were of a kind that cannot be checked, at the start */
	struct strv open, waiting; /* see arrivals.c */
	uint64_t arrived_ms;
	struct strv queue; /* folders to look through in the next round */
	struct strv round; /* and in this one, from the last */
	clock_t round_began;
	unsigned int found_open; /* how often a look has met a file that was being written */
	ino_t *linked;		 /* guarded files that have more names */
	size_t n_linked;
};

struct guard {
	const struct layers *layers;
	int live; /* RUN/live */
	struct live_mounts mounts;
	struct guarded_tree trees[LIVE_LAYERS_MAX];
	enum { GUARD_STARTING, GUARD_RUNNING, GUARD_ENDING } phase;
	int inotify;
	void *watches; /* a search tree */
	struct live_history history;
	int fetch_watch; /* or 0 */
	struct strv set_aside;
	struct strv named[NOTE_KINDS]; /* by closing.c */
	struct straggler *stragglers;  /* see report.c */
	size_t n_stragglers;
	struct strv made; /* folders that aids.c has made to mount on */
	bool git_is_checked;
	bool unseen; /* a guarded path may have changed */
	bool failed;
	bool missed; /* something has happened where we could not look */
};

/* watch.c. With `layers` and `live` set: mounts over what is there. A failure is sent on. */
void guard_start(struct guard *guard, int init);

/* Adds the mounts whose mount points may have to be made. Undo's copy must not have those. */
void guard_furnish(struct guard *guard);

/* Returns once the sandbox is gone, and all that it left has been judged. */
void guard_run(struct guard *guard, int init);

/* guard.c: does what the entry needs. The result tells the watcher what is left for it. */
enum guard_sequel { SEQUEL_NONE, SEQUEL_ENTER, SEQUEL_WATCH_FILE };
enum guard_sequel guard_judge(struct guarded_tree *tree, const char *path, mode_t type, ino_t ino);

/* Something has left this path. */
void guard_see_gone(struct guarded_tree *tree, const char *path);

enum rule guard_find_rule(const struct guarded_tree *tree, const char *path, mode_t type);

/* Whatever comes there next is new. */
void guard_give_up(struct guarded_tree *tree, struct guarded *g);

/* Tells the user of it. A checkout is named only at the end, in case the agent chose an old one. */
void guard_name(struct guarded_tree *tree, struct guarded *g, enum note_kind kind);
void guard_name_if_unknown(struct guarded_tree *tree, struct guarded *g);

/* Guards a new file whose content is known. False if it is not, or has gone, once it is guarded. */
bool guard_admit(struct guarded_tree *tree, const char *path);

/* Leaves a file where it is, and keeps looking at it. False if there are too many such. */
bool guard_tolerate(struct guarded_tree *tree, const char *path);

bool guard_changed_during_run(const struct guard *guard, const struct stat *st);

/* For a regular file with this mode. */
void guard_judge_mode(struct guarded_tree *tree, const char *path, mode_t mode);

/* recheck.c. False if nothing is left to look at. */
bool guard_look_again(struct guarded_tree *tree);

/* arrivals.c, for a new path under RULE_HELD. */
enum guard_sequel arrivals_judge(struct guarded_tree *tree, const char *path, mode_t type);
bool arrivals_is_in_open_folder(const struct guarded_tree *tree, const char *path);
enum likeness arrivals_compare(const struct guarded_tree *tree, const char *path);

/* Lets back or sets aside what has waited long enough. Returns whether some still waits. */
bool arrivals_settle(struct guarded_tree *tree);

/* seen.c */
void seen_update(struct guard *guard);

/* aids.c */
void aids_start(struct guard *guard);
void aids_update_git(struct guard *guard);
void aids_end(struct guard *guard);

/* closing.c. The first names each thing once; the second is for each file that has changed. */
void closing_name(struct guard *guard, enum note_kind kind, const char *what);
void closing_see_changed(struct guarded_tree *tree, const char *path);
void closing_check_repository(struct guard *guard);
void closing_check_objects(struct guard *guard, const struct layer *layer, int packs);

/* peek.c. None waits for a lease, by which the agent could hold the guard up. */
bool guard_stat(const struct guarded_tree *tree, const char *path, struct stat *st);
MUST_CHECK int guard_read_text(int top, const char *path, struct buf *text);
MUST_CHECK int guard_open_entry(const struct node *file);
bool guard_is_being_written(int top, const char *path);
bool guard_has_writer(int fd);

/* Whether a process has this socket bound. That process notices nothing. */
bool guard_is_served(int top, const char *path);

/* settings.c, for RULE_SETTINGS. */
MUST_CHECK int settings_load(const struct guarded_tree *tree, struct guarded *g);
MUST_CHECK int settings_mount(const struct guarded_tree *tree, const struct guarded *g);

/* Brings the host's file in, or puts the last good one back in its place. */
void settings_check(struct guarded_tree *tree, struct guarded *g, bool settled);
void settings_put_back(struct guarded_tree *tree, struct guarded *g);

/* Keeps what the agent made of its private copies. */
void settings_keep_private(struct guarded_tree *tree);

/* Git inside would prune a linked work tree that it cannot see, so it is told of another place. */
void settings_spare_work_tree(struct guarded_tree *tree, const char *commondir);

/* Gives the agent a FETCH_HEAD of its own, so that only the host's git writes the real one. */
void settings_keep_fetch_head(struct guard *guard);
void settings_free_fetch_head(struct guard *guard);

/* report.c */

/* Tells the supervisor to end the run. The guard goes on until it has. */
void guard_fail(struct guard *guard, const char *format, ...) PRINTF_LIKE(2, 3);
void guard_note(struct guard *guard, const struct layer *layer, enum note_kind kind,
		const char *path);

bool guard_take_trust(const struct guarded_tree *tree, const char *path, ino_t ino);

/* Moves the entry out, or with `text`, keeps that as if it had been there. */
void guard_set_aside(struct guarded_tree *tree, const char *path, const struct buf *text);

/* Its three steps: the folder for the next note, aside_move() by path, and the note or failure. */
MUST_CHECK int guard_next_place(const struct guard *guard);
MUST_CHECK int guard_move(struct guard *guard, int from, const char *path, int to,
			  const char *new_path, struct error *err);
void guard_tell_set_aside(struct guarded_tree *tree, const char *path, enum note_kind kind, int r,
			  const struct error *err);

/* Copies what has since been written to files that were moved by copying. False once all is. */
bool guard_catch_up(struct guard *guard);
