/*
 * The server name of a ClientHello (RFC 8446, 4.1.2; RFC 6066, 3).
 *
 * Bytes that are "not TLS" pass unchecked, so whatever a lenient server might still take for TLS
 * counts as malformed instead: an alert ahead of the hello, say, or an odd record version.
 */
#include <string.h>

#include "router/sniff/state.h"

enum { RECORD_CHANGE_CIPHER = 20, RECORD_ALERT, RECORD_HANDSHAKE, RECORD_DATA };

#define RECORD_MAX 16384
#define ALERT_LEN 2
#define VERSION_MAJOR 3
#define LENIENT_MAJOR_MAX 0x0f /* Go's server takes any first record up to this */
#define CLIENT_HELLO 1
#define VERSION_AND_RANDOM 34
#define EXTENSION_SERVER_NAME 0
#define EXTENSION_PROTOCOLS 16
#define NAME_TYPE_HOST 0

bool sniff_tls_may_start(uint8_t first)
{
	return first >= RECORD_CHANGE_CIPHER && first <= RECORD_DATA;
}

static bool read_server_name(struct sniff *s, struct cursor extension)
{
	struct cursor list, name;
	uint8_t type;

	return cursor_sub_be16(&extension, &list) && cursor_left(&extension) == 0 &&
	       cursor_u8(&list, &type) && type == NAME_TYPE_HOST && cursor_sub_be16(&list, &name) &&
	       cursor_left(&list) == 0 && sniff_set_name(s, name);
}

static bool reads(struct cursor name, const char *text)
{
	return cursor_left(&name) == strlen(text) && memcmp(name.at, text, strlen(text)) == 0;
}

static bool starts(struct cursor name, const char *text)
{
	return cursor_left(&name) >= strlen(text) && memcmp(name.at, text, strlen(text)) == 0;
}

static unsigned offer_of(struct cursor name)
{
	bool is_grease = cursor_left(&name) == 2 && name.at[0] == name.at[1] &&
			 (name.at[0] & 0x0f) == 0x0a; /* RFC 8701 */

	if (reads(name, "http/1.1") || reads(name, "http/1.0"))
		return SNIFF_OFFERS_HTTP1;
	if (reads(name, "h2"))
		return SNIFF_OFFERS_HTTP2;
	if (reads(name, "grpc-exp") || starts(name, "h2-") || starts(name, "spdy/") || is_grease)
		return SNIFF_OFFERS_NEEDLESS;
	return SNIFF_OFFERS_OTHER;
}

/* RFC 7301, 3.1. */
static void read_protocols(struct sniff *s, struct cursor extension)
{
	struct cursor list, name;

	if (!cursor_sub_be16(&extension, &list))
		return;
	while (cursor_sub_u8(&list, &name))
		s->offers |= offer_of(name);
}

static enum sniff_status read_hello(struct sniff *s, struct cursor hello)
{
	struct cursor session, ciphers, compression, extensions;
	enum sniff_status status = SNIFF_NO_NAME;

	if (!cursor_skip(&hello, VERSION_AND_RANDOM) || !cursor_sub_u8(&hello, &session) ||
	    !cursor_sub_be16(&hello, &ciphers) || !cursor_sub_u8(&hello, &compression))
		return sniff_malformed(s, "the ClientHello is cut short");
	if (cursor_left(&hello) == 0)
		return SNIFF_NO_NAME;
	if (!cursor_sub_be16(&hello, &extensions) || cursor_left(&hello) != 0)
		return sniff_malformed(s, "the extensions do not fill the ClientHello");

	while (cursor_left(&extensions) > 0) {
		struct cursor extension;
		uint16_t type;

		if (!cursor_be16(&extensions, &type) || !cursor_sub_be16(&extensions, &extension))
			return sniff_malformed(s, "a TLS extension is cut short");
		if (type == EXTENSION_PROTOCOLS)
			read_protocols(s, extension);
		if (type != EXTENSION_SERVER_NAME)
			continue;
		if (status == SNIFF_NAME || !read_server_name(s, extension))
			return sniff_malformed(s, "the server name is not exactly one host name");
		status = SNIFF_NAME;
	}
	return status;
}

/* Looks at the handshake bytes gathered so far. Costs nothing until the hello is whole. */
static enum sniff_status read_handshake(struct sniff *s)
{
	struct cursor in = cursor_of(s->state->message.data, s->state->message.len), hello;
	uint32_t type_and_len;

	if (!cursor_be32(&in, &type_and_len))
		return SNIFF_MORE;

	size_t len = type_and_len & 0xffffff;
	if (type_and_len >> 24 != CLIENT_HELLO)
		return sniff_malformed(s, "the handshake does not begin with a ClientHello");
	if (len > SNIFF_MAX)
		return sniff_malformed(s, "the ClientHello is too long");
	return cursor_sub(&in, len, &hello) ? read_hello(s, hello) : SNIFF_MORE;
}

struct record {
	uint8_t type, major;
	uint16_t len;
};

static bool passes_for_tls(struct record r)
{
	if (r.major == VERSION_MAJOR)
		return true;
	if (r.major > LENIENT_MAJOR_MAX)
		return false;
	/* This rules out protocols whose first message begins with a little-endian length. */
	if (r.type == RECORD_HANDSHAKE)
		return r.len > 0 && r.len <= RECORD_MAX;
	return r.type == RECORD_ALERT && r.len == ALERT_LEN;
}

static enum sniff_status begin_record(struct sniff *s)
{
	struct cursor header = cursor_of(s->state->tls.header, SNIFF_RECORD_HEADER);
	struct record r;

	if (!cursor_u8(&header, &r.type) || !cursor_u8(&header, &r.major) ||
	    !cursor_skip(&header, 1) || !cursor_be16(&header, &r.len) ||
	    (s->protocol == SNIFF_UNKNOWN && !passes_for_tls(r)))
		return SNIFF_OTHER;
	s->protocol = SNIFF_TLS;
	if (r.type != RECORD_HANDSHAKE || r.major != VERSION_MAJOR)
		return sniff_malformed(s, "a record other than a TLS handshake precedes the hello");
	if (r.len == 0 || r.len > RECORD_MAX)
		return sniff_malformed(s, "a TLS record is empty or too long");
	s->state->tls.header_len = 0;
	s->state->tls.record_left = r.len;
	return SNIFF_MORE;
}

enum sniff_status sniff_tls(struct sniff *s, struct cursor *in)
{
	struct sniff_state *state = s->state;
	enum sniff_status status = SNIFF_MORE;
	uint8_t byte;

	while (status == SNIFF_MORE && cursor_u8(in, &byte)) {
		if (state->tls.record_left == 0) {
			state->tls.header[state->tls.header_len++] = byte;
			if (state->tls.header_len == SNIFF_RECORD_HEADER)
				status = begin_record(s);
			continue;
		}
		buf_add(&state->message, &byte, 1);
		if (--state->tls.record_left == 0 || cursor_left(in) == 0)
			status = read_handshake(s);
	}
	return status;
}
