/* HTTP/1 connections to upstream servers. One that has served a request is kept for the next. */
#pragma once

#include <sys/queue.h>

#include "gateway/http1/http1.h"
#include "gateway/tls/link.h"

#define POOL_IDLE_MAX 128
/* Servers often close after five seconds, and a request that crosses that close is lost. */
#define POOL_FRESH_MS 4000
/* A server that has taken so much of a body is reading it, since no socket holds as much. */
#define POOL_KEPT_MAX (16u << 20)

struct server {
	struct exchange *x; /* woken by whatever happens; NULL while idle */
	struct link *link;
	bool reused;
	struct http1_reader reader;

	/* For upstream.c; zeroed each time that the connection is taken. */
	struct server_request {
		bool head_sent, body_sent, last, responding, upgraded, complete;
		bool forgot;	 /* some of the body is in neither `kept` nor the exchange */
		struct buf kept; /* what was sent of it, while the server may have only HTTP/2 */
	} request;

	/* Private. */
	uint64_t idle_since_ms;
	TAILQ_ENTRY(server) idle;
};

/* Takes @link, and makes it the origin of @x; or with no exchange, keeps it for one. */
void pool_adopt(struct link *link, struct exchange *x);

/* Makes a kept connection to @site the origin of @x, if there is one. */
bool pool_take(const struct site *site, struct exchange *x);

/* Keeps the connection if it is @reusable, else closes it. */
void pool_return(struct server *server, bool reusable);

void pool_close_idle(void);

/* The origin that uses these connections. */
extern const struct exchange_origin http1_origin;
