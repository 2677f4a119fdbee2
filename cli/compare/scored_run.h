/* One run of `agentrun compare`: an ordinary `agentrun run`, and the score that it earned. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#include "base/strv.h"
#include "policy/parse/flags.h"

struct scored_run_request {
	const struct policy_flags *flags;
	char *const *command;
	bool score_output; /* the last line of standard output, in place of 1 for status 0 */
};

/*
 * Runs it with no input. The answer is a new object with `run`, `outcome`, `exit_code` and `score`,
 * which is null if the output did not end in a number. Fails if the command could not be run at
 * all, or the run was stopped from outside.
 */
MUST_CHECK int scored_run(const struct scored_run_request *request, json_t **out,
			  struct error *err);
