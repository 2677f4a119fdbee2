/* The router's process. It is started early, so that it loads while the run is being planned. */
#pragma once

#include <sys/types.h>

#include "base/account.h"

struct recording;

struct router_process {
	pid_t pid;   /* 0 if there is none */
	int channel; /* our end of protocol/router.h, until the link takes it */
	int ca;	     /* a gateway's ROUTER_CA_FD, while it is empty */
};

#define ROUTER_PROCESS_INIT                                                                        \
	{                                                                                          \
		.channel = -1, .ca = -1                                                            \
	}

/* Starts agentrun-router or agentrun-gateway, which waits to be configured. `recording` may be
 * NULL. */
MUST_CHECK int router_start(const struct account *account, bool gateway,
			    const struct recording *recording, struct router_process *out,
			    struct error *err);

/* Gives a gateway the `ca` certificates, before it is configured. A router needs none. */
MUST_CHECK int router_give_certificates(struct router_process *router, const char *pem,
					struct error *err);

/* Kills and reaps it, if there is one. */
void router_end(struct router_process *router);
