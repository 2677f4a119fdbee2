/* A change as a patch in git's format. Only agentrun-tools links this, and libgit2 with it. */
#pragma once

#include "overlay/changes/host_git.h"

#define PATCH_FILE_MAX (256 << 20)

/*
 * Appends the patch. What git cannot express adds nothing: folders, special files, all in a .git,
 * and modes but for the owner's x.
 */
MUST_CHECK int patch_add(struct host_git *git, const struct change *change, struct buf *out,
			 struct error *err);
