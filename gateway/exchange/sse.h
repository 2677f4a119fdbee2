/*
 * Splits a stream of server-sent events (HTML, 9.2.6) as a client would. Pure, and linear in the
 * input however it is cut up.
 *
 *	while ((status = sse_feed(&sse, &in)) == SSE_EVENT)
 *		use(&sse);
 */
#pragma once

#include <stdbool.h>

#include "base/buf.h"
#include "base/cursor.h"

#define SSE_EVENT_MAX (64u << 20)

enum sse_status {
	SSE_MORE,      /* all of the input is taken; `raw` holds the unfinished event */
	SSE_EVENT,     /* the fields hold one, until the next call. It may be only a comment */
	SSE_TOO_LARGE, /* final */
};

/* Starts as { 0 }. */
struct sse {
	struct buf raw;	  /* as it came, with its empty line; joined, these are the stream */
	struct buf name;  /* of the last `event:` line */
	struct buf data;  /* the `data:` lines, joined by newlines */
	struct buf other; /* every line but those of `data:`, each ended by a newline */
	bool has_data;

	/* Private. */
	size_t line; /* where in `raw` the current one starts */
	bool started, after_cr, complete;
};

/* Takes bytes from `in` up to the end of the next event. */
enum sse_status sse_feed(struct sse *sse, struct cursor *in);

/* Appends the current event with `data`, which has no line break, in place of its own. */
void sse_rewrite(const struct sse *sse, const char *data, size_t len, struct buf *out);

void sse_free(struct sse *sse);
