/* Shared by sniff.c and its two parsers. */
#pragma once

#include <stdbool.h>

#include "base/buf.h"
#include "base/cursor.h"
#include "router/sniff/sniff.h"

#define SNIFF_RECORD_HEADER 5

/* Each parser takes the next bytes, and keeps its place in the state. */
typedef enum sniff_status sniff_parser(struct sniff *s, struct cursor *in);

struct sniff_state {
	sniff_parser *parser;
	struct buf message; /* the handshake so far, or the current line */
	union {
		struct {
			uint8_t header[SNIFF_RECORD_HEADER];
			size_t header_len;
			size_t record_left;
		} tls;
		struct {
			size_t seen;
			bool past_method, has_host, has_framing, is_1_0;
		} http;
	};
};

bool sniff_tls_may_start(uint8_t first);
sniff_parser sniff_tls;
sniff_parser sniff_http;

static inline enum sniff_status sniff_malformed(struct sniff *s, const char *why)
{
	s->why = why;
	return SNIFF_MALFORMED;
}

/* Makes all of `text` the name. False if it is empty, too long or not printable. */
bool sniff_set_name(struct sniff *s, struct cursor text);
