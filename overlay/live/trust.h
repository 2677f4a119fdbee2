/* Brings back what the guard has set aside, on the user's word, also while the run goes on. */
#pragma once

#include <sys/types.h>

#include "overlay/changes/layers.h"

/* `path` is as a note has it, or where the note says that it is kept. */
MUST_CHECK int live_trust(const struct layers *layers, const char *run_dir, const char *path,
			  struct error *err);

/* For the guard: whether the user has brought this inode back to this path. It is true once. */
bool live_trust_take(int live, const char *path, ino_t ino);
