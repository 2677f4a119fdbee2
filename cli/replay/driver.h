/* Repeats the jobs and phases of a recorded run, as a client of the sandbox that replays it. */
#pragma once

#include "cli/replay/original.h"

struct driver_settings {
	const struct state *state;
	const struct original *original;
	const struct policy_flags *flags;
	const struct policy *policy; /* the replay's */
	uint64_t pause_max_ms;
	bool live, quiet;
	/* Unless NULL, this runs in place of the job with that number, and of all after it. */
	char **shell;
	size_t shell_job;
};

/* Returns the shell's exit status, else 0. Unless the run's command ends by itself, it is stopped.
 */
MUST_CHECK int driver_run(const struct driver_settings *settings, const char *id,
			  struct error *err);
