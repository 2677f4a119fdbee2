/* What client.c and stream.c share. */
#pragma once

#include <sys/queue.h>

#include "gateway/exchange/downstream.h"
#include "gateway/http2/session.h"

/* Over all of the agent's connections. */
#define HTTP2_RUN_STREAMS_MAX 4096
/* With this many frames waiting for the client, an interim response is dropped. */
#define HTTP2_INTERIM_QUEUED_MAX 256

TAILQ_HEAD(client_streams, client_stream);

struct http2_client {
	struct session session; /* first, for its callbacks */
	struct flow *flow;
	struct client_streams streams, ready;

	/* For client.c. */
	struct event *wake_event, *deadline;
	enum wait { WAIT_FOREVER, WAIT_HEAD, WAIT_CLOSE, WAIT_WIND_DOWN } wait;
	uint64_t timed_frame;
	bool pumping, winding_down, left, abandoned, shut_down, clean;
};

struct client_stream {
	struct inbox in; /* first, for its callback */
	struct http2_client *client;
	struct exchange *x;
	struct evbuffer *out;
	struct fields trailers;
	struct event *stall;
	TAILQ_ENTRY(client_stream) link, ready_link;

	struct client_stream_state {
		int32_t id;
		uint32_t reset_code; /* if it is broken */
		enum exchange_outcome outcome;
		bool ready, begun, expects_continue, continued, head_due, responding, bodiless,
			deferred;
	} state;
};

/* Has the ready streams stepped soon. */
void http2_client_wake(struct http2_client *c);

/* NULL if the run has too many. */
struct client_stream *client_stream_new(struct http2_client *c, int32_t id);

/* Does what can be done. Frees the stream once it is closed and its exchange is over. */
void client_stream_step(struct client_stream *s);

/* Whether the client is still owed a response. */
bool client_stream_is_running(const struct client_stream *s);

void client_stream_free(struct client_stream *s, const char *why);
