/* Git believes that an object in its own folder is what its name says. The agent wrote both. */
#pragma once

#include "overlay/changes/changes.h"

/* False for a new loose object or pack in a .git that cannot be shown to match its names. */
bool git_objects_are_true(const struct changes *changes, const struct change *change);
