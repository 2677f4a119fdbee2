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
#define WIRE_BACKLOG 65536

struct wire {
	struct cursor in;  /* what has arrived: take from it */
	struct buf out;	   /* what is to be sent: add to it */
	bool ended;	   /* nothing will arrive after `in` */
	bool unwritable;   /* nothing more can be sent; what is added is dropped */
	const char *error; /* static text: why it did not end cleanly */
	SSL *ssl;

	/* Private. */
	int fd;
	void (*wake)(void *arg);
	void *arg;
	struct event *read_event, *write_event;
	bool readable, muted, blocked;
	struct buf received, sealed; /* behind `in`; and ready for the socket */
	size_t out_taken, sealed_sent;
};

/* Takes @fd. @wake is called when wire_fill() or wire_flush() may have something to do. */
void wire_open(struct wire *w, int fd, void (*wake)(void *arg), void *arg);

/* Before the first wire_fill(): the first byte, -EAGAIN, or -EPIPE if there will be none. */
int wire_peek(struct wire *w);

/* Takes @ssl. Filling and flushing then carry out the handshake. */
void wire_secure(struct wire *w, SSL *ssl);
bool wire_in_handshake(const struct wire *w);

/* Reads, if `in` is empty; and sends. Each returns whether anything changed. */
bool wire_fill(struct wire *w);
bool wire_flush(struct wire *w);

/* Whether the peer has neither spoken nor closed, by this very moment. */
bool wire_is_quiet(struct wire *w);

size_t wire_unsent(const struct wire *w);

static inline bool wire_congested(const struct wire *w)
{
	return wire_unsent(w) >= WIRE_BACKLOG;
}

/* Once all is sent: tells the peer that this was all. */
void wire_shut_down(struct wire *w);

/* With a reset unless @clean. Harmless on a wire that is zeroed or closed. */
void wire_close(struct wire *w, bool clean);
