/*
 * Bringing one repository's refs, HEADs and indexes from a run to the host. Private to this
 * folder. Each value has three sides: the base that the run started from, the run's and the host's.
 */
#pragma once

#include "overlay/changes/git/history.h"
#include "overlay/changes/git/lock.h"
#include "overlay/changes/git/ref_files.h"
#include "overlay/changes/plan.h"

/* A git folder that the host has, and that the run changed. */
struct git_folder {
	struct plan *plan;
	char *prefix; /* of its changes' paths: "" or with a final slash */
	char *path;   /* on the host */
	int dir;
	bool bare, partial;
	const bool *untouched; /* of each change: the host still has what the run started from */
};

/* The main work tree, or a linked one. */
struct worktree {
	char *prefix;	 /* of its own files in the git folder: "" or "worktrees/NAME/" */
	char *head_name; /* its HEAD there */
	char *folder;	 /* its files, from the top of the workspace; NULL if they are elsewhere */
	char *head;	 /* the host's value */
	char *old_commit, *new_commit; /* what the host's HEAD leads to, before and after */
	bool follows;		       /* afterwards it is where the run's is */
	struct lock index_lock;
};

struct ref_edit {
	char *name, *old, *value;
	struct buf log;
};

/* One attempt: it decides on what the host has at this moment, and then writes. */
struct transfer {
	const struct git_folder *folder;
	bool writes; /* else it only looks */
	struct history history;
	json_t *host, *result; /* tables of the host's refs, before and after */
	json_t *run;	       /* the values of those that the run has moved */
	struct worktree *worktrees;
	size_t n_worktrees;
	struct ref_edit *edits;
	size_t n_edits;
	struct strv notes;
};

/* sides.c. Names are paths in the git folder. */

/* The change to that file, unless it is held back or was not chosen. */
const struct change *side_change(const struct git_folder *folder, const char *name);
bool side_is_untouched(const struct git_folder *folder, const struct change *change);

/* Each gives false if the content is unknown, and nothing for what is no file. */
bool side_read_run(const struct git_folder *folder, const struct change *change, struct buf *out);
bool side_read_base(const struct git_folder *folder, const struct change *change, struct buf *out);

/* The lines of a ref's reflog on each side. */
struct reflogs {
	struct strv base, run, host;
};
void reflogs_read(struct reflogs *logs, const struct git_folder *folder, const char *name);
void reflogs_free(struct reflogs *logs);
#define AUTO_REFLOGS __attribute__((cleanup(reflogs_free)))
bool reflog_has_id(const struct strv *lines, const char *id);

/* edits.c */

void transfer_note(struct transfer *t, const char *format, ...) PRINTF_LIKE(2, 3);

/* Plans to set a ref. Its reflog gets what the run added to that of `source`, if that is given. */
struct ref_edit *transfer_edit(struct transfer *t, const char *name, const char *old,
			       const char *value, const char *source);

/* Plans a ref under refs/agentrun/RUN/, and returns its name, which lasts as long as `t`. */
const char *transfer_set_aside(struct transfer *t, const char *name, const char *id);
const char *transfer_keep_replaced(struct transfer *t, const char *name, const char *id);

/* A git command for the user to run in a work tree, which may be NULL; to be freed. */
char *transfer_command(const struct transfer *t, const struct worktree *w, const char *words,
		       const char *ref);

/* Whether the host can take this commit. If not, it says why. */
bool transfer_can_take(struct transfer *t, const char *name, const char *id);

/* Names the paths that the commits up to `id` would put on the host against apply's own rules. */
void transfer_warn_of_paths(struct transfer *t, const struct worktree *w, const char *from,
			    const char *id);

/* A ref's name without "refs/heads/". */
const char *ref_short_name(const char *name);

/* refs.c: the first comes before HEADs are decided, and the second after. */
void refs_decide_moves(struct transfer *t, struct strv *deleted);
void refs_decide_deletions(struct transfer *t, const struct strv *deleted);

/* worktrees.c */
MUST_CHECK int worktrees_open(struct transfer *t, struct error *err);
void worktrees_close(struct transfer *t);

/* The change to one of its own files in the git folder, as side_change() gives it. */
const struct change *worktree_change(const struct transfer *t, const struct worktree *w,
				     const char *name);

/* One of its files, from the top of the workspace; to be freed. `w` may be NULL. */
char *worktree_path(const struct worktree *w, const char *path);

/* The work tree that has this branch checked out, or is rebasing it; or NULL. */
const struct worktree *worktree_on(const struct transfer *t, const char *branch);

/* Fails if the user has begun a merge or a rebase there since the run started. */
MUST_CHECK int worktree_check_idle(const struct transfer *t, const struct worktree *w,
				   struct error *err);
void worktree_decide_head(struct transfer *t, struct worktree *w);

/* The files of a merge or cherry-pick in progress, which only make sense with the run's HEAD. */
extern const char *const worktree_state_files[];
MUST_CHECK int worktree_write_state(struct transfer *t, const struct worktree *w,
				    struct error *err);

/* index.c: with the index locked, stages on the host what the run staged or committed. */
MUST_CHECK int index_reconcile(struct transfer *t, const struct worktree *w, struct error *err);
