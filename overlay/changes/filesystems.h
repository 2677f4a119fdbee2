/* The filesystems that a job writes to. One syncfs() of each costs far less than a fsync() a file.
 */
#pragma once

#include <sys/types.h>

#include "base/cleanup.h"

struct filesystems {
	struct filesystem *v;
	size_t n;
};

/* Adds that of a folder, which may be O_PATH. Add it before writing, or write errors go unseen. */
MUST_CHECK int filesystems_add(struct filesystems *all, int folder);
MUST_CHECK int filesystems_sync(const struct filesystems *all);
void filesystems_free(struct filesystems *all);
#define AUTO_FILESYSTEMS __attribute__((cleanup(filesystems_free)))
