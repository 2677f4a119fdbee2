/* For the commands that talk to a live run. */
#pragma once

#include "evidence/runs.h"
#include "library/sandbox.h"

/* A handle on a run, live or not. One that is just starting is waited for until it listens. */
MUST_CHECK int remote_attach(const struct run *run, struct agentrun_sandbox **sandbox,
			     struct error *err);

/* The same for what the user calls RUN. */
MUST_CHECK int remote_open(const char *what, struct agentrun_sandbox **sandbox, struct error *err);

static inline void remote_closep(struct agentrun_sandbox **sandbox)
{
	agentrun_close(*sandbox);
}
#define AUTO_REMOTE __attribute__((cleanup(remote_closep)))
