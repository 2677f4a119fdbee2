/*
 * Finds the end of an HTTP/1 request's body (RFC 9112, 6 and 7.1), and so the start of the next
 * request. Pure, and strict: a server must not find that start anywhere else.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/cursor.h"

enum http_body_state {
	BODY_OVER,
	BODY_SIZED, /* set this and `left` for a Content-Length above zero */
	BODY_CHUNK, /* set this for chunks */

	/* Private. */
	BODY_CHUNK_SIZE,
	BODY_CHUNK_EXTENSION,
	BODY_CHUNK_SIZE_LF,
	BODY_CHUNK_DATA,
	BODY_CHUNK_CR,
	BODY_CHUNK_LF,
	BODY_TRAILER,
	BODY_TRAILER_TEXT,
	BODY_TRAILER_LF,
	BODY_LAST_LF,
	BODY_MALFORMED,
};

/* Zeroed, it is a body that is over. */
struct http_body {
	enum http_body_state state;
	uint64_t left;
};

/* Takes from @in what belongs to the body. False if that is malformed. */
bool http_body_feed(struct http_body *body, struct cursor *in);

/* How many of the next bytes are content, which may be skipped instead of fed. */
uint64_t http_body_opaque(const struct http_body *body);
void http_body_skip(struct http_body *body, uint64_t len);
