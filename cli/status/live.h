/* The view that `status` keeps up to date on a terminal. */
#pragma once

#include "cli/status/overview.h"

/* Shows it, and takes answers, until the user leaves or the run ends. */
MUST_CHECK int live_watch(struct overview *o, struct error *err);
