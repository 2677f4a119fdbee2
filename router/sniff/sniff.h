/*
 * Finds the host that a client's first bytes ask for: the server name of a TLS ClientHello, or the
 * Host of an HTTP/1 request. Pure, and linear in the input however it is cut up.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "router/sniff/http_body.h"

/* The longest ClientHello or request head. A longer one is malformed. */
#define SNIFF_MAX 65536
#define SNIFF_NAME_MAX 255

enum sniff_status {
	SNIFF_MORE,	 /* feed it the next bytes */
	SNIFF_NAME,	 /* `name` is the host asked for */
	SNIFF_NO_NAME,	 /* a sound ClientHello or request that names no host */
	SNIFF_OTHER,	 /* neither TLS nor HTTP/1 */
	SNIFF_MALFORMED, /* TLS or HTTP that a server might read otherwise than we do: see `why` */
};

enum sniff_protocol { SNIFF_UNKNOWN, SNIFF_TLS, SNIFF_HTTP };

enum {
	SNIFF_OFFERS_HTTP1 = 1,
	SNIFF_OFFERS_HTTP2 = 2,
	SNIFF_OFFERS_OTHER = 4,
	SNIFF_OFFERS_NEEDLESS = 8, /* what clients of HTTP list too, and do as well without */
};

/* Starts zeroed. */
struct sniff {
	enum sniff_status status;
	enum sniff_protocol protocol;
	/* Printable ASCII, without port or brackets; not normalised. */
	char name[SNIFF_NAME_MAX + 1];
	unsigned offers;	   /* of a ClientHello: SNIFF_OFFERS_ bits */
	const char *why;	   /* static text */
	struct http_body body;	   /* what follows a request's head */
	size_t unread;		   /* how many of the bytes last fed lie past the message */
	struct sniff_state *state; /* private */
};

/*
 * Takes the next bytes of the stream (only the new ones), and returns `status`. Any status but
 * SNIFF_MORE is final.
 *
 * Bytes that got SNIFF_MORE are an unfinished message, on which no server acts. They may be sent on
 * at once, and while `protocol` is SNIFF_UNKNOWN they should be: a client of some other protocol
 * may have sent "hello" and be waiting for the answer. Judge before sending the bytes that brought
 * a final status.
 */
enum sniff_status sniff_feed(struct sniff *s, const void *data, size_t len);

/* Frees what an unfinished sniff holds. Harmless on a zeroed or finished one. */
void sniff_release(struct sniff *s);
