/* Git does not check local objects against their hashes, so we check those that the agent wrote. */
#pragma once

#include "overlay/changes/changes.h"

/* False for a new loose object or pack in a .git that cannot be shown to match its names. */
bool git_objects_are_valid(const struct changes *changes, const struct change *change);
