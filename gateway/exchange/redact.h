/*
 * Overwrites secrets with as many asterisks, so that lengths stay true. A stream is delayed only
 * while its last line, near its end, has the first two bytes of one. Pure.
 */
#pragma once

#include <stdbool.h>

#include "base/buf.h"
#include "base/cursor.h"
#include "base/strv.h"

void redact_in_place(const struct strv *secrets, char *text, size_t len);

/* The most of a secret that can lie on one side of a cut. */
size_t redact_margin(const struct strv *secrets);

/* Set `secrets` and zero the rest. */
struct redactor {
	const struct strv *secrets;
	struct buf text;
	size_t held; /* at the end of `text` */
};

/* Returns what may go on, borrowed until the next call. With @last, nothing is held back. */
struct cursor redact_feed(struct redactor *r, const void *data, size_t len, bool last);

/* The same for the frames that a WebSocket server sends. Starts as { 0 }. */
struct frames {
	unsigned char head[10];
	size_t head_len;
	uint64_t left;	      /* of the payload, once the head is whole */
	unsigned char opcode; /* for the next fragment that goes out */
	struct buf control;
};

/* Adds to @out what may go on. False for a frame that is masked, compressed or malformed. */
MUST_CHECK bool redact_frames(struct frames *f, struct redactor *r, struct cursor in,
			      struct buf *out);
