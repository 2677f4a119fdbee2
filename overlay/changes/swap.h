/*
 * Replacing and removing a file that its user may be saving at this very moment. Looking first and
 * renaming then would lose such an edit. So the old file is moved to the draft's name in the same
 * atomic step, looked at there, and put back if it is not the one that was expected.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>

#include "base/cleanup.h"

/* What is enough to notice a write. A rename changes the ctime, so that is left out. */
struct stamp {
	mode_t mode; /* 0 for nothing */
	uid_t uid;
	gid_t gid;
	uint64_t ino, size, mtime_ns, links;
};

struct stamp stamp_of(const struct stat *st);

/*
 * Each returns -ESTALE, with all as it was, unless `name` is what `expected` describes. After
 * success the old entry, if there was one, is at `draft`, unless the filesystem cannot exchange.
 */
MUST_CHECK int swap_in(int dir, const char *draft, const char *name, const struct stamp *expected);
MUST_CHECK int swap_out(int dir, const char *draft, const char *name, const struct stamp *expected);
