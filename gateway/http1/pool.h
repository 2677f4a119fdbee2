/* Connections to upstream servers. One that has served a request is kept for the next. */
#pragma once

#include <sys/queue.h>

#include "gateway/exchange/upstream.h"
#include "gateway/http1/http1.h"
#include "gateway/tls/connection.h"

#define POOL_IDLE_MAX 128
#define POOL_IDLE_MS 60000
/* Servers often close after five seconds, and a request that crosses that close is lost. */
#define POOL_FRESH_MS 4000
#define POOL_HANDSHAKE_MS 30000

struct server {
	struct exchange *x; /* woken by whatever happens; NULL while idle */
	bool connected, reused;
	struct connection conn;
	struct http1_reader reader;
	char *authority; /* for the Host field */

	/* For upstream.c; zeroed each time that the connection is taken. */
	struct server_request {
		bool head_sent, body_sent, last, responding, upgraded, complete;
	} request;

	/* Private. */
	struct policy *policy;
	const struct service *service;
	struct target peer; /* whose certificate is expected; owns its name */
	bool tls;
	struct addr address;
	struct dial *dial;
	struct event *timer;
	uint64_t idle_since_ms;
	TAILQ_ENTRY(server) idle;
};

enum pool_reuse {
	POOL_ANY,   /* the request can be repeated if the connection turns out to be closed */
	POOL_FRESH, /* it cannot */
	POOL_NEW,
};

/* A connection to the upstream of @x. If it cannot be connected, the exchange fails. */
struct server *pool_take(struct exchange *x, enum pool_reuse reuse);

/* Keeps the connection if it is @reusable, else closes it. */
void pool_return(struct server *server, bool reusable);

void pool_close_idle(void);

/* The origin that uses these connections. */
extern const struct exchange_origin http1_origin;
