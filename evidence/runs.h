/* The state directory, and the runs in it. docs/formats.md describes the layout. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/buf.h"
#include "base/error.h"

#define RUN_FORMAT 1
#define RUN_ID_LEN 12 /* lower-case hex digits */
#define RUN_NAME_MAX 64

struct state {
	char *path; /* absolute, without symlinks */
	int fd;
};
#define STATE_INIT                                                                                 \
	{                                                                                          \
		.fd = -1                                                                           \
	}

struct run {
	char id[RUN_ID_LEN + 1];
	char *path; /* STATE/runs/ID */
	int fd;	    /* that directory */
	int lock;   /* held by the process that made the run, else -1 */
};
#define RUN_INIT                                                                                   \
	{                                                                                          \
		.fd = -1, .lock = -1                                                               \
	}

/*
 * Opens $AGENTRUN_HOME, else $XDG_STATE_HOME/agentrun, else ~/.local/state/agentrun. With
 * `create`, makes it (mode 0700) when it is missing; without, that is -ENOENT. A directory that
 * another user owns or can write is refused.
 */
MUST_CHECK int state_open(struct state *state, bool create, struct error *err);
void state_close(struct state *state);

struct run_request {
	char *const *command; /* NULL-terminated */
	const char *cwd;      /* the starting directory, as getcwd() gives it */
	const char *name;     /* or NULL */
	const char *group;    /* or NULL */
	const char *policy;   /* the resolved policy's text */
};

/*
 * Makes runs/ID/ with run.json and policy.ini, and makes it `last` for its starting directory.
 * -EEXIST if a live run of the group has the name. A failure leaves no run behind.
 *
 * The run is live until this very process calls run_close() or dies. Children do not hold the
 * lock, unless they are cloned with CLONE_FILES, so a daemon must fork first.
 */
MUST_CHECK int run_create(struct run *run, const struct state *state,
			  const struct run_request *request, struct error *err);

/*
 * Opens what the user calls RUN: `last`, a name (NAME or GROUP/NAME), an id or a unique prefix,
 * in that order. -ENOENT if there is none, -ENOTUNIQ if there are several.
 */
MUST_CHECK int run_find(struct run *run, const struct state *state, const char *what,
			struct error *err);

/* Opens the run with exactly this id. */
MUST_CHECK int run_open(struct run *run, const struct state *state, const char *id,
			struct error *err);

/* Opens the newest run that had this name in this group (NULL: in no group). */
MUST_CHECK int run_open_named(struct run *run, const struct state *state, const char *group,
			      const char *name, struct error *err);

/* Safe on a run that is only RUN_INIT, and safe to repeat. */
void run_close(struct run *run);

enum run_status {
	RUN_CRASHED,  /* the supervisor is gone and left no result */
	RUN_LIVE,     /* the supervisor is at work */
	RUN_FINISHED, /* result.json says how it ended */
};

enum run_status run_status(const struct run *run);

/* For the supervisor, if the result does not fit, and once it is written. */
void run_free_reserve(const struct run *run);
void run_mark_finished(const struct run *run);

/* Whether run_mark_finished() was never called. False for a copy without the lock file. */
bool run_is_unfinished(const struct run *run);

MUST_CHECK int run_read(const struct run *run, const char *file, struct buf *text,
			struct error *err);

/* Reads one of the run's JSON files, such as "run.json", refusing a `format` but the given one. */
MUST_CHECK int run_load(const struct run *run, const char *file, int format, json_t **object,
			struct error *err);

/* Opens `what` as run_find() does; or, if no run goes by that, as the path of a run's directory. */
MUST_CHECK int run_locate(struct run *run, const char *what, struct error *err);

/* The policy that the run started with. */
struct policy;
MUST_CHECK int run_load_policy(const struct run *run, struct policy **out, struct error *err);

/*
 * index.c: the two indexes that lead to a run without reading them all: `last` and names/.
 * Neither is trusted to be current: the run that an entry names may be gone.
 */
#define INDEX_NO_GROUP "@" /* stands for no group; not a valid name */

bool index_valid_id(const char *text);
bool index_valid_name(const char *text);

MUST_CHECK int index_set_last(const struct state *state, const char *cwd, const char *id,
			      struct error *err);

/* The newest run from `cwd`, or from another directory that shares its slot. */
bool index_get_last(const struct state *state, const char *cwd, char id[static RUN_ID_LEN + 1]);

/* Makes names/NAME/ and returns a descriptor of it, which excludes other callers until closed. */
MUST_CHECK int index_lock_name(const struct state *state, const char *name, struct error *err);

/* `locked` comes from index_lock_name(). `group` may be NULL, here and below. */
MUST_CHECK int index_set_name(int locked, const char *group, const char *id, struct error *err);

bool index_get_name(const struct state *state, const char *group, const char *name,
		    char id[static RUN_ID_LEN + 1]);

/* Forgets the name if it still leads to this run. */
void index_drop_name(const struct state *state, const char *group, const char *name,
		     const char *id);

/* Makes DIR/NAME in the state directory, and DIR if need be. Fails as mkdir() does, with errno. */
MUST_CHECK int index_mkdir(const struct state *state, const char *dir, const char *name);
