/* The options of `run`. A command includes the table in its own. */
#pragma once

#include "base/strv.h"
#include "cli/command.h"
#include "launcher/core/options.h"

extern const struct command_option run_options[];

/* Those that were given, but for `policy`: see policy_options.h. */
extern struct launch_options run_options_given;

/* Appends words that would give `agentrun run` the same options. */
void run_options_to_words(struct strv *words);
