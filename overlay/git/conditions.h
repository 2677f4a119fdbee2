/* The conditions of git's includeIf. */
#pragma once

#include "overlay/git/locate.h"

/* For git_settings.holds. `place` is a struct git_place, which is empty outside a repository. */
bool git_condition_holds(const char *condition, const char *file, void *place);
