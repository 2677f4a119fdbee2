/* The parts of dial.c and resolve.c. */
#pragma once

#include <stddef.h>

#include "policy/decide/addr.h"
#include "policy/decide/decide.h"
#include "router/upstream/dial.h"
#include "router/upstream/resolve.h"

/* hosts.c: the text of /etc/hosts, which c-ares cannot open once the root is empty. Pure. */

/* Stores the first @max addresses that @text gives a normalised @name, and returns how many. */
size_t hosts_find(const char *text, size_t len, const char *name, struct addr *out, size_t max);

/* resolve_ares.c: c-ares on the router's loop, for resolve.c. */
typedef void resolve_ares_done(const struct resolved *answer, uint64_t ttl_ms, void *arg);

/*
 * With no @servers, those of /etc/resolv.conf are used. This opens no socket. It cannot wait for
 * the first look-up: c-ares seeds its query ids from /dev/urandom, and where that is missing it
 * quietly uses ids that anyone can predict.
 */
MUST_CHECK int resolve_ares_open(const struct endpoint *servers, size_t count, struct error *err);

/* Asks for A and AAAA records. Calls @done once, perhaps before returning. */
void resolve_ares_ask(const char *name, resolve_ares_done *done, void *arg);

/* service_address.c: tells whether an address is that of a service's host, by looking each of those
 * hosts up. */
struct service_lookup;

/* @claim is the service's `host` rule, or NULL. */
typedef void service_lookup_done(const struct rule *claim, void *arg);

/* Calls @done once, never before returning; the look-up is freed after that. */
struct service_lookup *service_lookup_start(const struct addr *addr, service_lookup_done *done,
					    void *arg);

/* Gives up without calling back. Takes NULL. */
void service_lookup_cancel(struct service_lookup *s);

/* tunnel.c: a TCP connection through the policy's `proxy`, by CONNECT (RFC 9110, 9.3.6). For
 * dial.c. */
#define TUNNEL_HEAD_MAX 16384
#define TUNNEL_TIMEOUT_MS 60000 /* for all of it */

struct tunnel;

/* As dial_start(). The result's `addr` is the proxy's. */
struct tunnel *tunnel_start(const struct target *upstream, dial_done *done, void *arg);

/* Gives up without calling back. Takes NULL. */
void tunnel_cancel(struct tunnel *tunnel);
