/* Git's index without libgit2, which a launch cannot load, and which does not read every kind. */
#pragma once

#include <stdint.h>

#include "base/buf.h"
#include "base/strv.h"

#define INDEX_SIGNATURE "DIRC"

/*
 * Appends to `out` the index with the skip-worktree bit set on all that is at or beneath one of
 * `paths`, so that git does not miss those files. `tracked` gets the paths that have an entry.
 * -EBADMSG for an index that is damaged, split or sparse, or not SHA-1.
 */
MUST_CHECK int git_index_skip_paths(const struct buf *index, const struct strv *paths,
				    struct buf *out, struct strv *tracked);

/*
 * Git checks a path when it is staged, but not when it reads an index. So `git restore .` writes an
 * entry such as "../.bashrc" or ".git/config" wherever that leads. This tells whether each entry is
 * known to stay in the work tree, which a folder in a sparse index is not. `id_size` is in bytes.
 */
bool git_index_paths_are_safe(const struct buf *index, size_t id_size);

/* Appends the paths beneath `folder`, as seen from there, of as many entries as can be read. */
void git_index_list_paths(const struct buf *index, size_t id_size, const char *folder,
			  struct strv *paths);

struct git_staged {
	const char *path;
	uint32_t mode;
	const uint8_t *id;
	size_t id_size;
};

/* Visits each entry. False if that is not all that is staged, as in a split or sparse index. */
bool git_index_visit(const struct buf *index, size_t id_size,
		     void (*visit)(const struct git_staged *staged, void *arg), void *arg);
