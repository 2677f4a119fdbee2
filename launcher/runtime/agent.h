/* The main job: starting it, and what its end means. */
#pragma once

#include "launcher/supervisor.h"
#include "protocol/init.h"

/* A sandbox that was started without a command has only jobs. */
static inline bool agent_exists(const struct supervisor *s)
{
	return s->launch->options->command[0] != NULL;
}

/* Takes both ends of the terminal that init opened, even on failure. */
MUST_CHECK int agent_attach_terminal(struct supervisor *s, int master, int slave,
				     struct error *err);

/* Records the start, and only then has init execute the command. */
MUST_CHECK int agent_start(struct supervisor *s, struct error *err);

/* Why the agent's or a job's command did not start; to be freed. */
char *agent_explain_failure(const struct launch *launch, const char *command,
			    const struct init_ended *ended);

void agent_stopped(struct supervisor *s);
void agent_ended(struct supervisor *s, const struct init_ended *ended);
