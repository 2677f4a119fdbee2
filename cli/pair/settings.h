/* The user's instructions, skills, commands and settings, as the agent's description lists them. */
#pragma once

#include "cli/pair/session.h"

MUST_CHECK int settings_bring_in(struct session *s, struct error *err);
