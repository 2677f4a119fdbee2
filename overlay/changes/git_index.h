/* Git rewrites its index even when it only looks, so a changed index need not be a conflict. */
#pragma once

#include <stdbool.h>

/* Whether the index in this git folder of the host's matches HEAD. A failure counts as no. */
bool git_index_is_clean(const char *folder);
