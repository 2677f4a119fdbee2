/* Git in a session. */
#pragma once

#include "cli/pair/session.h"

/* A launch gives the user's name and habits only to an empty HOME, so this gives them to ours. */
MUST_CHECK int git_bring_in(struct session *s, struct error *err);
