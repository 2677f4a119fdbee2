/* What pool.c and upstream.c share. */
#pragma once

#include <sys/queue.h>

#include "gateway/http2/session.h"
#include "gateway/tls/link.h"

#define HTTP2_POOL_IDLE_MAX 128
/* A download gets this window, which a long way to its server needs; but only so many at once. */
#define HTTP2_WIDE_WINDOW (2 << 20)
#define HTTP2_WIDE_STREAMS_MAX 32

struct upstream_stream {
	struct inbox in; /* first, for its callback */
	struct exchange *x;
	struct http2_server *server;
	LIST_ENTRY(upstream_stream) link;

	/* For upstream.c. */
	int32_t id;   /* 0 until the request is submitted */
	size_t taken; /* of x->upload, which is kept as long as may be, in case the server declines
		       */
	uint64_t received;
	bool reused, body_dropped, deferred, responding, wide;
};

struct http2_server {
	struct session session;
	struct link *link;
	LIST_HEAD(, upstream_stream) streams;
	size_t stream_count;
	bool used;
	const char *lost; /* static text: why the connection has ended, or NULL */

	/* For pool.c. */
	struct event *wake_event, *timer;
	TAILQ_ENTRY(http2_server) pooled;
};

/* Has what was submitted sent soon. */
void http2_server_wake(struct http2_server *server);
/* Whether requests may be submitted. */
bool http2_server_is_ready(const struct http2_server *server);

void http2_server_add(struct http2_server *server, struct upstream_stream *s);
void http2_server_remove(struct upstream_stream *s);

/* upstream.c: makes a new stream on @server the origin of @x. */
void upstream_stream_start(struct http2_server *server, struct exchange *x);
