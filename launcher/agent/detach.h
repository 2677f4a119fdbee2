/*
 * `agentrun start`: the supervisor is a child in a session of its own, and the command returns once
 * the sandbox is ready. Until then the child can still report a failure as `run` would.
 */
#pragma once

#include "launcher/core/supervisor.h"

/* Returns the exit status of `start`, except in the child, where it returns -1. */
int detach_fork(const struct detach_options *detach);

/* The rest does nothing in a run that is not detached. */

/* Once the run has a directory: its output is to go there. */
MUST_CHECK int detach_streams(const struct launch_plan *plan, struct error *err);

/* Prints the id, and lets go of the caller and its descriptors. */
void detach_ready(struct supervisor *s);

/* The event loop is about to go. */
void detach_leave_loop(void);

/* Before a failure is printed: it goes to the caller, if that is still waiting. */
void detach_restore_errors(void);

/* Like say(), to the caller who waits for the sandbox to be ready. */
void detach_say(const char *text);
