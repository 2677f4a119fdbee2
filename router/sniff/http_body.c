#include "router/sniff/http_body.h"

#include "base/text.h"

static enum http_body_state read_size(struct http_body *body, uint8_t c)
{
	int digit = ascii_hex_value(c);

	if (digit >= 0 && body->left <= UINT64_MAX >> 4) {
		body->left = body->left << 4 | (uint64_t)digit;
		return BODY_CHUNK_SIZE;
	}
	if (body->state == BODY_CHUNK)
		return BODY_MALFORMED;
	if (c == ';')
		return BODY_CHUNK_EXTENSION;
	return c == '\r' ? BODY_CHUNK_SIZE_LF : BODY_MALFORMED;
}

/* Servers disagree on whether a bare LF ends a line here. */
static enum http_body_state read_text(uint8_t c, enum http_body_state more, enum http_body_state cr)
{
	if (c == '\r')
		return cr;
	return c == '\n' || c == '\0' ? BODY_MALFORMED : more;
}

static enum http_body_state expect(uint8_t c, uint8_t wanted, enum http_body_state next)
{
	return c == wanted ? next : BODY_MALFORMED;
}

static enum http_body_state read_framing(struct http_body *body, uint8_t c)
{
	switch (body->state) {
	case BODY_CHUNK:
	case BODY_CHUNK_SIZE:
		return read_size(body, c);
	case BODY_CHUNK_EXTENSION:
		return read_text(c, BODY_CHUNK_EXTENSION, BODY_CHUNK_SIZE_LF);
	case BODY_CHUNK_SIZE_LF:
		return expect(c, '\n', body->left > 0 ? BODY_CHUNK_DATA : BODY_TRAILER);
	case BODY_CHUNK_CR:
		return expect(c, '\r', BODY_CHUNK_LF);
	case BODY_CHUNK_LF:
		return expect(c, '\n', BODY_CHUNK);
	case BODY_TRAILER:
		return read_text(c, BODY_TRAILER_TEXT, BODY_LAST_LF);
	case BODY_TRAILER_TEXT:
		return read_text(c, BODY_TRAILER_TEXT, BODY_TRAILER_LF);
	case BODY_TRAILER_LF:
		return expect(c, '\n', BODY_TRAILER);
	case BODY_LAST_LF:
		return expect(c, '\n', BODY_OVER);
	default:
		return BODY_MALFORMED;
	}
}

uint64_t http_body_opaque(const struct http_body *body)
{
	return body->state == BODY_SIZED || body->state == BODY_CHUNK_DATA ? body->left : 0;
}

void http_body_skip(struct http_body *body, uint64_t len)
{
	body->left -= len;
	if (len > 0 && body->left == 0)
		body->state = body->state == BODY_SIZED ? BODY_OVER : BODY_CHUNK_CR;
}

bool http_body_feed(struct http_body *body, struct cursor *in)
{
	while (body->state != BODY_OVER && body->state != BODY_MALFORMED && cursor_left(in) > 0) {
		uint64_t opaque = http_body_opaque(body);
		size_t len = (size_t)MIN(opaque, cursor_left(in));
		uint8_t c;

		if (len > 0 && cursor_skip(in, len))
			http_body_skip(body, len);
		else if (cursor_u8(in, &c))
			body->state = read_framing(body, c);
	}
	return body->state != BODY_MALFORMED;
}
