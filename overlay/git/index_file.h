/* The one edit that a launch makes to a copy of git's index, for which it cannot load libgit2. */
#pragma once

#include "base/buf.h"
#include "base/strv.h"

/*
 * Appends to `out` the index with the skip-worktree bit set on all that is at or beneath one of
 * `paths`, so that git does not miss those files. `tracked` gets the paths that have an entry.
 * -EBADMSG for an index that is damaged, split or sparse, or not SHA-1.
 */
MUST_CHECK int git_index_skip_paths(const struct buf *index, const struct strv *paths,
				    struct buf *out, struct strv *tracked);
