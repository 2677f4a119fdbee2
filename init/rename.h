/*
 * An overlay mounted without privilege refuses, with EXDEV, to rename a folder that its lower layer
 * has. So init sees each rename first, and rebuilds such a folder in the upper layer. The rename
 * itself is always the kernel's, judged by the caller's own rights.
 */
#pragma once

#include "init/notification.h"

/* Answers the call, now or from a thread. The arguments are those of renameat2(). */
void rename_assist(const struct notification *notification, int from_dir, uint64_t from, int to_dir,
		   uint64_t to, unsigned int flags);
