/* The main job: starting it, and what its end means. */
#pragma once

#include "launcher/core/supervisor.h"
#include "launcher/streams/streams.h"

/* A sandbox that was started without a command has only jobs. */
static inline bool agent_exists(const struct supervisor *s)
{
	return supervisor_plan(s)->options->command[0] != NULL;
}

/* Valid from the agent part's `start` to its `stop`. */
struct streams *agent_streams(void);

/* Why the agent's or a job's command did not start; to be freed. */
char *agent_explain_failure(const struct launch_plan *plan, const char *command,
			    const struct init_ended *ended);

/* The enum start_flag bits that suit every job of this run. */
uint32_t agent_start_flags(const struct launch_plan *plan);
