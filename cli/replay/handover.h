/*
 * agentrun-tools parses bundles, so it never launches. It executes `agentrun --launch-replay FD`,
 * where FD holds one JSON object with what it has checked:
 *
 *   policy, sources   the finished policy as text, and the files that it was read from
 *   command, recipe   what to run, and the user, environment and streams to give it
 *   from, of          the run whose files it continues from, and the one that it repeats; optional
 *   files             the descriptors of the recording to answer from; absent for the real network
 *   reply             the descriptor to which the new run's id is written
 *   record, quiet, same_streams
 */
#pragma once

#include "cli/replay/driver.h"

#define HANDOVER_OPTION "--launch-replay"

struct handover {
	const struct original *original;
	const struct policy *policy;
	char **command;
	bool live, interactive, quiet;
	int output;			      /* the agent's standard output */
	const struct driver_settings *driver; /* NULL: no job or phase is repeated */
};

/* Returns the exit status of the launch, or of the driver's shell. `id` is the new run's, or "" if
 * there is none. */
MUST_CHECK int handover_send(const struct handover *h, char id[static RUN_ID_LEN + 1],
			     struct error *err);

/* handover_receive.c, in agentrun. Returns the exit status. */
int handover_receive(const char *fd_text);
