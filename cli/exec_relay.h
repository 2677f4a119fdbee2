/* Joins a job to this process's own streams, terminal and signals. */
#pragma once

#include "library/sandbox.h"

/* Blocks the signals that are passed on, and chooses the command's streams to suit ours. */
void relay_prepare(struct agentrun_command *command);

/* Until the job, or its sandbox, has ended and our reader has taken what it wrote. */
MUST_CHECK int relay_job(struct agentrun_sandbox *sandbox, struct agentrun_job *job,
			 struct error *err);
