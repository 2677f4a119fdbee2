/* The store of snapshots: trees that never change, named by a digest of what they hold. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#include "base/error.h"
#include "base/strv.h"

#define SNAPSHOT_FORMAT 1
#define SNAPSHOT_DIGEST_SIZE (sizeof("sha256:") + 64)

#define SNAPSHOT_TREE "tree"

struct snapshot {
	char digest[SNAPSHOT_DIGEST_SIZE];
	char *tree; /* the folder with its files, an absolute path */
	int pin;    /* while this is open, it cannot be removed */
};
#define SNAPSHOT_INIT                                                                              \
	{                                                                                          \
		.pin = -1                                                                          \
	}

/* `state` is the state directory's real path. `what` is a name or "sha256:HEX". */
MUST_CHECK int snapshot_open(struct snapshot *snapshot, const char *state, const char *what,
			     struct error *err);
void snapshot_close(struct snapshot *snapshot);
#define AUTO_SNAPSHOT __attribute__((cleanup(snapshot_close)))

/* Stores a copy of the folder `path`, points `name` at it, and opens it. */
MUST_CHECK int snapshot_create(struct snapshot *snapshot, const char *state, const char *name,
			       const char *path, struct error *err);

/* Appends what must not be stored of the folder at a real path, or refuses all of it. */
MUST_CHECK int snapshot_omissions(const char *path, const char *state, struct strv *omit,
				  struct error *err);

/* Opens a new folder to work in, which snapshot_sweep() frees once this is closed. */
MUST_CHECK int snapshot_draft(const char *state, char **path, struct error *err);

/* Stores any tree: `fill` makes the folder SNAPSHOT_TREE in `draft`. `name` may be NULL. */
typedef int snapshot_filler(int draft, const void *arg, struct error *err);
MUST_CHECK int snapshot_build(struct snapshot *snapshot, const char *state, const char *name,
			      snapshot_filler *fill, const void *arg, struct error *err);

struct tree_digest;

/* The last step of that, for a caller that has filled a draft and knows its digest. A tree that
 * is not `durable` is not synced, so it must be one that nothing can find again after a crash. */
MUST_CHECK int snapshot_publish(struct snapshot *snapshot, const char *state, const char *name,
				int draft, const char *path, const struct tree_digest *content,
				bool durable, struct error *err);

/* Points a name at an open snapshot of this store. */
MUST_CHECK int snapshot_name(const char *state, const struct snapshot *snapshot, const char *name,
			     struct error *err);
MUST_CHECK int snapshot_check_name(const char *name, struct error *err);

/* Waits until no other process works on what `digest` names, so that the work is done once. */
struct snapshot_turn {
	int lock;
	char *path;
};
#define SNAPSHOT_TURN_INIT                                                                         \
	{                                                                                          \
		.lock = -1                                                                         \
	}
MUST_CHECK int snapshot_take_turn(struct snapshot_turn *turn, const char *state, const char *digest,
				  struct error *err);
void snapshot_end_turn(struct snapshot_turn *turn);
#define AUTO_SNAPSHOT_TURN __attribute__((cleanup(snapshot_end_turn)))

/* A snapshot_filler whose `arg` is a struct snapshot_folder. */
struct snapshot_folder {
	const char *path, *label; /* the label is for messages */
	struct strv omit;
};
MUST_CHECK int snapshot_copy_folder(int draft, const void *arg, struct error *err);

/* A new array of {name, digest, files, bytes, created, in_use}, sorted by name. */
MUST_CHECK int snapshot_list(const char *state, json_t **list, struct error *err);

/* Removes the name; snapshot_sweep() frees the files. -EBUSY while a live run uses it. */
MUST_CHECK int snapshot_remove(const char *state, const char *name, struct error *err);

/* The same while it is in use too, for a tree that has another name. */
MUST_CHECK int snapshot_unname(const char *state, const char *name, struct error *err);

/*
 * Frees what a crash left half made, and each tree that has no name, is not open and is not the
 * base of a run's layer. Adds their number to *freed.
 */
MUST_CHECK int snapshot_sweep(const char *state, size_t *freed, struct error *err);
