/* An exchange as seen by the code that speaks to the upstream server, in any version of HTTP. */
#pragma once

#include "gateway/exchange/exchange.h"
#include "router/audit.h"
#include "router/upstream/dial.h"

/* A busy server that is closing connections may decline one request several times. */
#define UPSTREAM_RETRIES_MAX 16

/* The origin that each exchange starts with. main() sets it. */
extern const struct exchange_origin *upstream_origin;

/* Where a connection's requests go. The names are borrowed from its target and its verdict. */
struct destination {
	const struct service *service;
	struct target dialled;
	struct target peer; /* whose certificate is expected, and which a request names */
	bool tls;
	bool avoid_services; /* for dial_start() */
};

/* @verdict is from exchange_judge_connection(), and has a service. */
struct destination upstream_destination(const struct target *target, const struct verdict *verdict,
					bool client_tls);
const struct destination *upstream_of(const struct exchange *x);

/* "host" or "host:port", as a request names its server. Returns @out. */
char *upstream_authority(const struct target *peer, bool tls, char out[static AUDIT_TARGET_MAX]);

void upstream_note_address(struct exchange *x, const struct addr *addr);

/* These two end the exchange. */
void upstream_not_connected(struct exchange *x, const struct dial_result *result);
void upstream_fail(struct exchange *x, const char *what, const char *why);

/* Whether the request does no harm if the server gets it twice. */
bool upstream_is_repeatable(const struct exchange *x);

/* Releases the origin and starts afresh with what x->upload holds; false if that was done too
 * often. */
MUST_CHECK bool upstream_try_again(struct exchange *x);
bool upstream_is_retrying(const struct exchange *x);

/* The host, and the path and query, to be sent. What is only observed goes as it came. */
const char *upstream_host(const struct exchange *x, const char *usual);
void upstream_add_target(const struct exchange *x, struct buf *out);

/* Calls @add on each header field to be sent, credentials included. */
void upstream_each_field(struct exchange *x,
			 void (*add)(void *arg, const char *name, const char *value), void *arg);

/* Count all traffic with these. The first returns how much of @len limits.upload lets through. */
MUST_CHECK size_t upstream_count_sent(struct exchange *x, size_t len);
void upstream_count_received(struct exchange *x, size_t len);
