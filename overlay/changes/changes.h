/*
 * What a run changed in its workspace or in a cache. The agent chose the names, types and modes:
 * escape paths before showing them, and open them only through base/tree_entry.h.
 */
#pragma once

#include <stdint.h>
#include <sys/stat.h>

#include "base/tree_entry.h"
#include "overlay/changes/layers.h"
#include "store/snapshot.h"

#define CHANGE_DIGEST_HEX 32
#define CONFLICTS_NAME "conflicts" /* in RUN/files: those that --from brought along */

enum change_kind { CHANGE_ADDED, CHANGE_MODIFIED, CHANGE_DELETED };

enum {
	CHANGE_STALE = 1,    /* the host changed it too, while the run was at work */
	CHANGE_HIDDEN = 2,   /* it lies where the policy hid something */
	CHANGE_TOO_DEEP = 4, /* it stands for all beneath it, whose paths would pass PATH_MAX */
};

struct change {
	char *path; /* from the top of the tree */
	unsigned int layer, flags;
	mode_t old_mode, new_mode; /* with the type; 0 where there is nothing */
	/* What the base held, to tell whether the host has changed it since. */
	uint64_t old_ino, old_ctime_ns;
	char old_digest[CHANGE_DIGEST_HEX + 1]; /* of a small file that was modified, else "" */
};

struct changes {
	struct layers layers;
	struct change *v; /* sorted by path; folders have entries too */
	size_t n;
	bool saved;
	bool at_rest; /* the agent is gone, so an unreadable file may be chmodded to read it */
};
#define CHANGES_INIT                                                                               \
	{                                                                                          \
		.layers = LAYERS_INIT                                                              \
	}

/*
 * Lists the changes of the run in `run_dir`; `inside` as for layers_open(). `live` tells that its
 * agent may still be writing. The cost goes by the changes, except for a live or crashed copy.
 */
MUST_CHECK int changes_open(struct changes *changes, const char *run_dir, const char *inside,
			    bool live, struct error *err);
void changes_close(struct changes *changes);
#define AUTO_CHANGES __attribute__((cleanup(changes_close)))

enum change_kind change_kind(const struct change *change);
extern const char *const change_kind_names[]; /* "added", "modified", "deleted" */

/* False for a folder that came or went only to hold other changes. */
bool change_counts(const struct changes *changes, const struct change *change);

/* Whether it is a .git, or lies in one. */
bool change_in_git(const struct change *change);

/* The change to exactly this path, or NULL. */
const struct change *changes_find(const struct changes *changes, const char *path);

/* The first change beneath a folder, or NULL. The others follow it. */
const struct change *changes_first_in(const struct changes *changes, const char *folder);

/* Its path within its layer, and within that layer's base. */
const char *change_layer_path(const struct changes *changes, const struct change *change);

/* Finds what the run left at its path, and what was there before, as far as is known. */
MUST_CHECK int change_find_new(const struct changes *changes, const struct change *change,
			       struct node *entry);
MUST_CHECK int change_find_old(const struct changes *changes, const struct change *change,
			       struct node *entry);

/*
 * Copies what a live base has at the path into the run's files, so that the patch outlasts it.
 * Does nothing if the base has changed already. A failure costs only that.
 */
void change_keep_old(const struct changes *changes, const struct change *change);

/* Whether change_find_old() found what the run started from. */
bool change_is_old(const struct changes *changes, const struct change *change,
		   const struct node *entry);

/* What old_digest would be for this entry. */
void change_digest(const struct node *entry, char out[static CHANGE_DIGEST_HEX + 1]);

/* Fills in the list by comparing changes->layers with their bases. */
MUST_CHECK int changes_scan(struct changes *changes, struct error *err);

/* Stores the list beside the layers, so that later edits on the host are not taken for the run's.
 */
MUST_CHECK int changes_save(const struct changes *changes, struct error *err);

/* Like snapshot_create(), for the tree as the run left it. */
MUST_CHECK int snapshot_commit(struct snapshot *snapshot, const char *state, const char *name,
			       const struct changes *changes, struct error *err);
