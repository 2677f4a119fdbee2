/* Shows the agent the user's instructions, skills and commands, read-only. */
#pragma once

#include "cli/pair/session.h"

void share_all(struct session *s);
