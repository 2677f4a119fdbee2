/* One run, from the command line to its result. Both functions return agentrun's exit status. */
#pragma once

#include "evidence/result.h"
#include "launcher/core/options.h"

int launch(const struct launch_options *options);

/* Returns twice: in the caller once the sandbox is ready, and in a child when the run is over. */
int detach_launch(struct launch_options *options, const struct detach_options *detach);
