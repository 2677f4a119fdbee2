/* An exchange as seen by the code that speaks to the upstream server, in any version of HTTP. */
#pragma once

#include "gateway/exchange/exchange.h"
#include "router/audit.h"
#include "router/upstream/dial.h"

/* The origin that each exchange starts with. main() sets it. */
extern const struct exchange_origin *upstream_origin;

/* The server whose certificate is expected and which the request names, and whether TLS is used. */
struct target upstream_peer(const struct exchange *x);
bool upstream_uses_tls(const struct exchange *x);

/* "host" or "host:port", as a request names its server. Returns @out. */
char *upstream_authority(const struct target *peer, bool tls, char out[static AUDIT_TARGET_MAX]);

/* Give the result to upstream_connected(), which ends the exchange if it returns false. */
struct dial *upstream_dial(struct exchange *x, dial_done *done, void *arg);
MUST_CHECK bool upstream_connected(struct exchange *x, const struct dial_result *result);
/* In place of those two, for a connection that is used again. */
void upstream_note_address(struct exchange *x, const struct addr *addr);

/* Calls @add on each header field to be sent, credentials included. */
void upstream_each_field(struct exchange *x,
			 void (*add)(void *arg, const char *name, const char *value), void *arg);

/* Count all traffic with these. The first returns how much of @len limits.upload lets through. */
MUST_CHECK size_t upstream_count_sent(struct exchange *x, size_t len);
void upstream_count_received(struct exchange *x, size_t len);
