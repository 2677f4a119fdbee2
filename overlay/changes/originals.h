/*
 * RUN/files/originals holds what files were when the run started, so that a patch and a merge
 * outlast the host's edits. Each is named by its layer, inode and ctime. Keeping one is best
 * effort: a failure costs only the knowledge of that base.
 */
#pragma once

#include "overlay/changes/changes.h"

#define ORIGINAL_SIZE_MAX (8 << 20) /* of those that are kept before apply needs them */

/* Whether `st` is the very entry that the run started from. A folder is judged by its mode. */
bool change_is_on_host(const struct change *change, const struct stat *st);

/* Finds whatever the host has at the path now. */
MUST_CHECK int originals_find_on_host(const struct changes *changes, const struct change *change,
				      struct node *entry);

MUST_CHECK int originals_find(const struct layers *layers, const struct change *change,
			      struct node *entry);
bool originals_have(const struct layers *layers, const struct change *change);

/* Copies the host's file, if it still is the one that the run started from. */
void originals_keep(const struct changes *changes, const struct change *change);

/* Each stores the original of `change`: from an entry, or from its bytes or a symlink's target. */
void originals_copy(const struct layers *layers, const struct change *change,
		    const struct node *entry);
void originals_write(const struct layers *layers, const struct change *change, const char *bytes,
		     size_t len);

/*
 * Moves the entry `name` of `dir` in, as the original or beside it. False if it cannot be moved.
 * That is cheaper than freeing its blocks, and keeps what a program that has it open still writes.
 */
bool originals_adopt(const struct layers *layers, const struct change *change, int dir,
		     const char *name);

/* Makes the original of `from`, in one run's files, that of `to` in the same or another's. */
void originals_link(int from_dir, const struct change *from, int to_dir, const struct change *to);
