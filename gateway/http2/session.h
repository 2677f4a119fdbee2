/* What a session with the agent and one with an upstream have in common. */
#pragma once

#include <event2/buffer.h>

#include "gateway/http2/head.h"
#include "gateway/tls/connection.h"

#define HTTP2_STREAMS_MAX 256 /* on one connection */
/* What a peer may send on a stream before we have passed any of it on. */
#define HTTP2_WINDOW (128 << 10)
/* A client that resets more streams than this loses its connection. */
#define HTTP2_RESETS_BURST 1000
#define HTTP2_RESETS_PER_SECOND 100
/* With this many frames waiting for a peer that does not read, it is not read either. */
#define HTTP2_QUEUED_MAX 4096

struct exchange;

/* What has come on a stream. The callbacks of the session fill it in. */
struct inbox {
	struct head head, trailers;
	struct evbuffer *body;
	bool has_head, ended, closed;
	uint32_t close_code;
	const char *flaw; /* static text: why nghttp2 refused it */

	void (*wake)(struct inbox *inbox);
	void (*interim)(struct inbox *inbox); /* `head` is such a response; may be NULL */
};

struct session {
	nghttp2_session *ng; /* the user data of each stream is its inbox */
	struct connection *conn;
	bool greeted;	   /* the peer's settings have come */
	bool in_head;	   /* a request's head has begun and not ended */
	uint64_t frames;   /* how many have come whole */
	const char *error; /* static text: why the session cannot go on */

	/* For a session with a client: the inbox of a new stream, or NULL to refuse it. */
	struct inbox *(*accept)(struct session *session, int32_t id);
};

/* Set `conn`, and `accept` if the peer is a client; zero the rest. */
void session_open(struct session *session);

/* Each returns whether anything changed. */
bool session_receive(struct session *session);
bool session_send(struct session *session);

/* Whether nothing more will come from the peer. */
bool session_is_over(const struct session *session);

/* Gives the next piece of the body to @take, and lets the peer send as much again. Returns its
 * size. */
size_t session_pass_body(struct session *session, int32_t id, struct inbox *inbox,
			 void (*take)(struct exchange *x, const char *data, size_t len),
			 struct exchange *x);

/* An emptied block, borrowed until the next call. */
struct block *session_block(void);
/* For a stream's data source, once it has given all: ends the stream, with any @trailers. */
void session_end_body(nghttp2_session *ng, int32_t id, const struct fields *trailers,
		      uint32_t *flags);

void inbox_init(struct inbox *inbox, void (*wake)(struct inbox *inbox));
void inbox_free(struct inbox *inbox);
