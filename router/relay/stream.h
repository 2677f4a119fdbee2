/* One direction of a relay: moves bytes from one TCP socket to another without blocking. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "router/sniff/name_check.h"
#include "router/sniff/unguarded.h"

/*
 * pipes.c: pipes for splice(), lent to a stream only while its bytes are in them. They count
 * against the user's allowance of pipe memory, which all the user's processes share, so there are
 * few, and none once the traffic stops.
 */
#define PIPES_MAX 8
#define PIPES_SIZE (512 << 10)
#define PIPES_KEEP_MS 1000

struct lent_pipe {
	int ends[2];
	size_t filled; /* kept by the borrower */
};

/* NULL when none can be had: copy instead. */
struct lent_pipe *pipes_borrow(void);

/* Whatever is still in it is lost. Takes NULL. */
void pipes_return(struct lent_pipe *pipe);

/*
 * tickets.c: a TLS 1.3 server sends its session tickets just as the first request is on its way,
 * and they must not pass for the answer, or `idle` would fire during a slow one. They are
 * encrypted, so they are known by their place: the server's first record after the handshake, and
 * others of its length. A mistake only makes a request seem to wait for longer. Pure.
 */
enum tickets_side { TICKETS_CLIENT, TICKETS_SERVER };

/* Starts zeroed, with the connection. All fields are private. */
struct tickets {
	struct tickets_records {
		uint8_t header[5], header_len;
		uint16_t left;
	} records[2];
	bool over, server_encrypts;
	uint8_t client_encrypted; /* records: Finished, then the request */
	uint8_t count;
	uint16_t len;
};

/* While this holds, each byte that @side sends must be fed. */
bool tickets_watching(const struct tickets *tickets, enum tickets_side side);
void tickets_feed(struct tickets *tickets, enum tickets_side side, const void *data, size_t len);

/* Whether a request has gone out, and nothing but tickets has come back. */
bool tickets_only(const struct tickets *tickets);

/* A socket, as the two streams on it know it. */
struct stream_socket {
	int fd;
	bool readable, writable; /* set by an edge event, cleared by EAGAIN */
	int error;		 /* the first errno that it gave */
};

struct stream {
	struct stream_socket *from, *to;
	struct name_check *name_check; /* or NULL; the stream frees it */
	struct tickets *tickets;       /* shared with the other direction */
	enum tickets_side side;
	const struct target *watched; /* or NULL: see unguarded.h */
	uint64_t bytes;		      /* written to `to` */
	uint64_t quota;		      /* `bytes` stops here */
	bool ended;		      /* nothing more will be */

	/* Private. */
	struct lent_pipe *pipe;
	bool bulk;
};

/*
 * Moves what it can, within one turn's share. Passes a FIN on, but leaves a reset to the caller.
 * Stops for good when the name check refuses. Returns true if the share ran out first.
 */
bool stream_pump(struct stream *stream);

void stream_release(struct stream *stream);
