/* The options that give a policy or mirror its keys. A command includes the table in its own. */
#pragma once

#include "cli/command.h"
#include "policy/parse/flags.h"

extern const struct command_option policy_options[];

/* Those that were given, in order. */
extern struct policy_flags policy_flags_given;
