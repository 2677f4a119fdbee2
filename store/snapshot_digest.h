/* The digest that names a snapshot. It covers paths, types, modes and contents, and no times. */
#pragma once

#include <stdint.h>

#include "base/error.h"

struct tree_digest {
	char hex[65];
	uint64_t files, bytes;
};

/* Of the folder `name` in `dir`, which must be ours and at rest. */
MUST_CHECK int tree_digest(int dir, const char *name, struct tree_digest *digest,
			   struct error *err);
