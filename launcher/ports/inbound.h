/*
 * Connections into the sandbox, from a published port or from another run. The supervisor records
 * each, connects to the port with a socket that init opens, and leaves both to the router. It reads
 * from neither.
 */
#pragma once

#include "launcher/core/supervisor.h"

struct inbound_request {
	uint16_t port;
	bool try_loopback; /* also reach a server that listens on the sandbox's loopback only */
	json_t *event;	   /* says who it is and by which rule; the reference is taken */

	/* Called once, perhaps at once. `error` is NULL if the router now has the connection. */
	void (*done)(const char *error, void *arg);
	void *arg;
};

/* Takes `outer`, a non-blocking TCP socket, and resets it on failure. */
void inbound_admit(struct supervisor *s, int outer, const struct inbound_request *request);
