/*
 * A TCP connection, perhaps under TLS, with a buffer each way. Nothing blocks. The socket is read
 * at most once in a turn of the loop, so a caller may go on for as long as it makes progress.
 */
#pragma once

#include <event2/event.h>
#include <openssl/types.h>
#include <stdbool.h>

#include "base/buf.h"
#include "base/cursor.h"

/* With more than this unsent, a writer should wait. */
#define CONNECTION_BACKLOG 65536

struct connection {
	struct cursor in;  /* what has arrived: take from it */
	struct buf out;	   /* what is to be sent: add to it */
	bool ended;	   /* nothing will arrive after `in` */
	bool unwritable;   /* nothing more can be sent; what is added is dropped */
	const char *error; /* static text: why it did not end cleanly */
	SSL *ssl;
	bool no_shared_protocol; /* the peer ended the handshake, as it speaks nothing that was
				    offered */

	/* Private. */
	int fd;
	void (*wake)(void *arg);
	void *arg;
	struct event *read_event, *write_event;
	bool readable, read_paused, blocked;
	struct buf received, encrypted; /* behind `in`; and ready for the socket */
	size_t out_taken, encrypted_sent;
};

/* Takes @fd. @wake is called when there may be something to fill or flush. */
void connection_open(struct connection *c, int fd, void (*wake)(void *arg), void *arg);

/* From now on @wake is called in place of the one before. */
void connection_hand_over(struct connection *c, void (*wake)(void *arg), void *arg);

/* Closes @c, which has taken and sent nothing, but returns its socket. */
MUST_CHECK int connection_give_back(struct connection *c);

/* Before the first connection_fill(): copies the first bytes. 0 if there will be none, -1 if not
 * yet. */
ssize_t connection_peek(struct connection *c, void *into, size_t max);

/* Takes @ssl. Then call connection_handshake() at each wake until it is over, well or `ended`. */
void connection_start_tls(struct connection *c, SSL *ssl);
bool connection_handshake(struct connection *c);
bool connection_in_handshake(const struct connection *c);

/* Reads, if `in` is empty; and sends. Each returns whether anything changed. */
bool connection_fill(struct connection *c);
bool connection_flush(struct connection *c);

/* Whether the peer has neither spoken nor closed, by this very moment. */
bool connection_is_quiet(struct connection *c);

size_t connection_unsent(const struct connection *c);

static inline bool connection_congested(const struct connection *c)
{
	return connection_unsent(c) >= CONNECTION_BACKLOG;
}

/* Once all is sent: tells the peer that this was all. */
void connection_shut_down(struct connection *c);

/* With a reset unless @clean. Harmless on a connection that is zeroed or closed. */
void connection_close(struct connection *c, bool clean);
