/* Connections to upstream servers, before any HTTP; and what has been learnt of those servers. */
#pragma once

#include <sys/queue.h>

#include "gateway/exchange/upstream.h"
#include "gateway/tls/connection.h"
#include "gateway/tls/tls.h"

#define SITES_KEPT 256 /* without a connection */
#define LINK_HANDSHAKE_MS 30000
#define LINK_IDLE_MS 60000

/* A destination under one policy. Only requests to the same site share a connection. */
struct site {
	struct destination to;	/* owns its names */
	char *authority;	/* as a request names it */
	unsigned speaks, lacks; /* versions of HTTP */
	uint32_t streams_max;	/* on a connection of HTTP/2, as it last said; or 0 */
	bool opaque;		/* its certificate is not trusted, or it asks for the client's */

	/* Private. */
	struct policy *policy;
	size_t links;
	TAILQ_ENTRY(site) recent;
};

/* Borrowed until the next call, or for as long as it has a link. */
struct site *site_find(const struct policy *policy, const struct destination *to);

struct link {
	struct site *site;
	struct connection conn;
	struct addr address;

	/* Private. */
	unsigned versions;
	struct dial *dial;
	struct event *timer;
	void (*done)(struct link *link, const struct dial_result *failure, void *arg);
	void *arg;
};

/*
 * Dials, and offers @versions in the TLS handshake if there is one. @done is called once, never
 * before this returns, with the @failure of the dial or NULL. The handshake has failed if the
 * connection is `ended`, and has timed out if it is still going on. If @flow is not NULL and has
 * dialled already, its socket is taken.
 */
struct flow;
struct link *
link_open(struct site *site, unsigned versions, struct flow *flow,
	  void (*done)(struct link *link, const struct dial_result *failure, void *arg), void *arg);

/* Ends @x, for which @done reported no connection. */
void link_fail_exchange(const struct link *link, const struct dial_result *failure,
			struct exchange *x);

/* At any point; with a reset unless @clean. */
void link_close(struct link *link, bool clean);
