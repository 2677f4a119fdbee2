/* What an apply will do with each change. Making a plan writes nothing on the host. */
#pragma once

#include "overlay/changes/held_back.h"
#include "overlay/changes/host_git.h"
#include "overlay/changes/journal.h"
#include "overlay/changes/write.h"

enum verdict {
	VERDICT_UNCHOSEN,
	VERDICT_WRITE,
	VERDICT_PRESENT, /* the host has it already */
	VERDICT_HELD,
	VERDICT_CONFLICT, /* nothing at all is written */
	VERDICT_MERGED,
	VERDICT_UNMERGED, /* both sides' work is kept, for the user to settle */
	VERDICT_BY_GIT,	  /* git_apply_write() deals with it */
};

struct ruling {
	enum verdict verdict;
	const char *why;   /* of what is held, in conflict or unmerged; lasts as long as the plan */
	struct stamp seen; /* what the host had */
	bool seen_is_base;
	bool behind_file; /* the host has a file or symlink where the path needs a folder */
	bool overwrites;  /* the host's file is kept first */
	char *merged;	  /* the result of a merge, as a path in RUN/files */
	mode_t merged_mode;
	char *beside; /* the path that the run's file goes to instead, or has gone to */
	bool beside_is_written;
};

struct apply_request {
	const char *run; /* its id */
	const char *run_dir;
	const char *folder; /* a real path */
	bool elsewhere;	    /* it is not the run's own base */
	const bool *chosen; /* of each change */
	bool trust;	    /* also write what would be held back */
	bool force;	    /* overwrite the host's edits */
	bool merge;
	bool dry_run;
};

struct plan {
	const struct changes *changes;
	const struct apply_request *request;
	struct ruling *rulings; /* of each change */
	int top, repository; /* on the host; the second is a linked worktree's git folder, or -1 */
	struct held_back held_back;
	struct host_git host_git;
	struct journal journal;
	bool interrupted;  /* the last apply to this folder did not finish */
	struct strv notes; /* for the user */
	char *kept;	   /* the folder that has the host's overwritten files, if there are any */
};
#define PLAN_INIT                                                                                  \
	{                                                                                          \
		.top = -1, .repository = -1                                                        \
	}

void plan_free(struct plan *plan);
#define AUTO_PLAN __attribute__((cleanup(plan_free)))

struct ruling *plan_ruling(const struct plan *plan, const struct change *change);

/* Where the change goes on the host. `top` is negative if it has no place there. */
struct change_target plan_target(const struct plan *plan, const struct change *change);

void plan_rule(const struct plan *plan, const struct change *change, enum verdict verdict,
	       const char *why);

/* Rules that it is written over the host's file, which is kept in plan->kept. */
void plan_overwrite(const struct plan *plan, const struct change *change);

void plan_note(struct plan *plan, const char *format, ...) PRINTF_LIKE(2, 3);

struct journal_entry *plan_journal_entry(const struct plan *plan, const struct change *change);

/* Whether it is a conflict that --force or --merge may settle. */
bool plan_is_open_conflict(const struct plan *plan, const struct change *change);

bool plan_has(const struct plan *plan, enum verdict verdict);

/* The steps of making one, in their order. */

/* Rules on each chosen change by comparing files: write, present, held or conflict. */
void plan_judge(struct plan *plan);

/* Holds back a deletion that is one half of a move, if the other half is not applied. */
void plan_keep_moves_whole(const struct plan *plan);

/* The files that the run added. It starts as { 0 }, and `v` is to be freed. */
struct arrivals {
	struct arrival *v;
	size_t n;
	bool listed;
};

/* Where the run moved a deleted file without editing it, or NULL. */
const struct change *plan_find_new_name(struct plan *plan, struct arrivals *all,
					const struct change *from);

/* Finds the conflicts of changes that have no room, given how the others were ruled. */
void plan_check_room(const struct plan *plan, const struct change *change);

extern const char plan_path_blocked[]; /* the reason for one kind of those */

/*
 * Settles the conflicts that --merge can, and the results wait in this folder of RUN/files. Without
 * that option, it only recognises the files that an earlier apply merged.
 */
MUST_CHECK int plan_merge(struct plan *plan, struct error *err);
#define MERGED_FOLDER "merged"
