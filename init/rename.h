/*
 * An overlay mounted without privilege refuses, with EXDEV, to rename a folder that its lower layer
 * has. So init sees each rename first, and copies such a folder to the upper layer. The rename
 * itself is still done by the kernel, with the caller's own permissions.
 */
#pragma once

#include "init/notification.h"

/* Answers the notification, now or from a thread. The arguments are those of renameat2(). */
void rename_handle(const struct notification *notification, int from_dir, uint64_t from, int to_dir,
		   uint64_t to, unsigned int flags);
