/* What scan.c and scan_removed.c share. Paths are those in the layer that is being scanned. */
#pragma once

#include "overlay/changes/baseline.h"
#include "overlay/changes/origin.h"

struct scan {
	struct changes *changes;
	size_t bytes, deleted_digested;
	const struct layer *layer;
	struct baseline baseline;
	struct origins origins;
	bool removed_refs;
	size_t opaque_from; /* the depth of the highest opaque folder that the walk is in */
};

static inline bool is_whiteout(const struct stat *st)
{
	return S_ISCHR(st->st_mode) && st->st_rdev == 0;
}

/* Like path_join(), but the folder may be "". */
char *scan_join(const char *folder, const char *name);

/* Whether the path is one of the folders, or lies in one. */
bool scan_is_beneath(const struct strv *folders, const char *path);

/* The old side of a change. now->fd is negative if the host has nothing there. */
struct change scan_change_from(struct scan *s, const char *path, const struct origin *origin,
			       const struct node *now);

/* Returns TREE_SKIP if the walk must not go below it. */
MUST_CHECK int scan_add(struct scan *s, const char *path, struct change change);

/* The base's entry `name` of `dir` is gone with all in it, or only all in it. */
MUST_CHECK int scan_add_removed(struct scan *s, int dir, const char *name, const char *path);
MUST_CHECK int scan_add_contents_removed(struct scan *s, int dir, const char *name,
					 const char *path);

/* After the walk of a copy: what its baseline has, and the walk did not see. */
MUST_CHECK int scan_add_unseen(struct scan *s, int base);

/* Last for each layer. */
MUST_CHECK int scan_add_refs_removed_by_both(struct scan *s, int base);
