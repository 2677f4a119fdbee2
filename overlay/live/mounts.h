/*
 * The guard's mounts in the running sandbox. The kernel refuses to remove or rename what is a mount
 * point in the caller's namespace, but drops the mount when the host does so.
 */
#pragma once

#include "base/buf.h"
#include "overlay/changes/layers.h"

#define LIVE_LAYERS_MAX 2 /* the workspace, and the repository of a linked worktree */

struct live_mounts {
	int tops[LIVE_LAYERS_MAX]; /* as the agent has them */
	int root;		   /* the sandbox's */
	int scratch;		   /* LIVE_SCRATCH */
	int workshop;		   /* a folder in it that the agent cannot see into */
	int pins;
	unsigned int made; /* for names in the workshop */
};

/*
 * Joins the mount namespace of `init`, a pidfd, whose user namespace we must have rights in. Paths
 * still lead to the host's files afterwards.
 */
MUST_CHECK int live_mounts_open(struct live_mounts *mounts, int init, const struct layers *layers,
				struct error *err);

/* Each takes a path from one of the tops, and gives -ENOENT if nothing is there any more. */

/* The folder can no longer be renamed or removed. Files still move in and out of it. */
MUST_CHECK int live_mounts_pin(struct live_mounts *mounts, int top, const char *path);
MUST_CHECK int live_mounts_make_read_only(int top, const char *path);
MUST_CHECK int live_mounts_hide(const struct live_mounts *mounts, int top, const char *path);

/* Makes or replaces the file `name` in LIVE_SCRATCH. */
MUST_CHECK int live_mounts_copy_in(const struct live_mounts *mounts, const char *name,
				   const struct buf *text);

/* Shows a symlink to the file `name` in LIVE_SCRATCH instead, which gets `text`. */
MUST_CHECK int live_mounts_redirect(const struct live_mounts *mounts, int top, const char *path,
				    const char *name, const struct buf *text);

/* Shows a private copy of a folder instead, which the agent may write to. */
MUST_CHECK int live_mounts_lend(struct live_mounts *mounts, int top, const char *path);

/* Shows a script in place of a program, by its path from the root. That moves to LIVE_SCRATCH/bin.
 */
MUST_CHECK int live_mounts_wrap(const struct live_mounts *mounts, const char *path,
				const struct buf *script);

bool live_mounts_has(int top, const char *path);
void live_mounts_remove(int top, const char *path);
