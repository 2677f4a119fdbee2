/* One direction of a relay: moves bytes from one TCP socket to another without blocking. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "router/relay/pipes.h"
#include "router/relay/tickets.h"
#include "router/sniff/name_check.h"
#include "router/sniff/unguarded.h"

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
