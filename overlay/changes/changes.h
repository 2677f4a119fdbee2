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
#define SIZE_UNKNOWN UINT64_MAX

enum change_kind { CHANGE_ADDED, CHANGE_MODIFIED, CHANGE_DELETED };

enum {
	CHANGE_STALE = 1,     /* the host changed it too, while the run was at work */
	CHANGE_HIDDEN = 2,    /* it lies where the policy hid something */
	CHANGE_TOO_DEEP = 4,  /* it stands for all beneath it, whose paths would pass PATH_MAX */
	CHANGE_TRUE_BASE = 8, /* it is stale, but the old_ fields still describe the run's start */
};

struct change {
	char *path; /* from the top of the tree */
	unsigned int layer, flags;
	mode_t old_mode, new_mode; /* with the type; 0 where there is nothing */
	/* What the path held when the run started, if change_base_is_known(). */
	uint64_t old_ino, old_ctime_ns, old_mtime_ns;
	uint64_t old_size, new_size;		/* SIZE_UNKNOWN in a list that has no sizes */
	char old_digest[CHANGE_DIGEST_HEX + 1]; /* of most small files, else "" */
};

struct changes {
	struct layers layers;
	struct change *v; /* sorted by path; folders have entries too */
	size_t n;
	struct live_changes *live; /* if layers.live; see overlay/live/compare.h */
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

/* Whether the old_ fields tell what the run started from. If not, they are only a guess. */
bool change_base_is_known(const struct change *change);

/* Finds what the run left at its path. */
MUST_CHECK int change_find_new(const struct changes *changes, const struct change *change,
			       struct node *entry);

/*
 * Finds what was there when the run started: the run's copy of it, or the host's file if that has
 * not changed since. -ESTALE if neither is to be had.
 */
MUST_CHECK int change_find_old(const struct changes *changes, const struct change *change,
			       struct node *entry);

/* Whether the entry has the content that old_digest stands for. False if there is none. */
bool change_digest_matches(const struct change *change, const struct node *entry);

/* What old_digest would be for this entry. */
void change_digest(const struct node *entry, char out[static CHANGE_DIGEST_HEX + 1]);

/* Fills in the list by comparing changes->layers with their bases. */
MUST_CHECK int changes_scan(struct changes *changes, struct error *err);

/* Stores the list beside the layers, so that later edits on the host are not taken for the run's.
 */
MUST_CHECK int changes_save(const struct changes *changes, struct error *err);

/*
 * For --from: stores in `dir`, the new run's files, what these changes were made against. A later
 * apply must still stop where the host has changed the same file.
 */
MUST_CHECK int changes_bequeath(const struct changes *changes, int dir, struct error *err);

/* Like snapshot_create(), for the tree as the run left it. */
MUST_CHECK int snapshot_commit(struct snapshot *snapshot, const char *state, const char *name,
			       const struct changes *changes, struct error *err);
