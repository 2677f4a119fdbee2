/* Settles TLS and the version of HTTP, with the agent and with each upstream, apart. */
#pragma once

#include "gateway/tls/link.h"
#include "router/relay/flow.h"

#define CLIENTS_MAX 4096

/* accept.c: as struct gateway in router/router.h describes them. */
struct client *client_start(int fd, struct flow *flow);
void client_wind_down(struct client *c);
void client_free(struct client *c, const char *why);

/* connect.c: the origin that finds an exchange a connection, and then gives way to its version's.
 */
extern const struct exchange_origin connecting_origin;

void close_idle_connections(void);

/* A wait for a new connection. Starts as { 0 }. */
struct link_wait {
	struct exchange *x; /* is given the connection, or fails with it; or NULL */
	void (*done)(void *arg);
	void *arg;

	/* With no `x`. */
	struct flow *flow; /* for link_open() */
	struct link *made; /* if it speaks HTTP/1; the caller's to close */
	bool no_handshake; /* the server was reached, and TLS failed */

	/* Private. */
	struct attempt *attempt;
	TAILQ_ENTRY(link_wait) link;
};

/* Connects ahead of a request, to learn what @site speaks. One of HTTP/2 is pooled. */
void link_wait_start(struct link_wait *wait, struct site *site, unsigned versions);
/* Harmless if it has not started, or is done. */
void link_wait_cancel(struct link_wait *wait);
