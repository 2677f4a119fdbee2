/* The builder: the sandbox's first process, from its birth in new namespaces until it is init. */
#pragma once

#include "launcher/core/supervisor.h"

#define SANDBOX_HOSTNAME "sandbox"

/* Returns its pid, and in *channel our end of the channel of protocol/init.h. */
MUST_CHECK pid_t builder_start(struct supervisor *s, int *channel, struct error *err);

/* Those that it leaves to init. */
uint32_t builder_capabilities(const struct account *account);
