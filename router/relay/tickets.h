/*
 * A TLS 1.3 server sends its session tickets just as the first request is on its way, and they must
 * not pass for the answer, or `idle` would fire during a slow one. They are encrypted, so they are
 * known by their place: the server's first record after the handshake, and others of its length.
 * A mistake only makes a request seem to wait for longer. Pure.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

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
