/* The parts of dial.c and resolve.c. */
#pragma once

#include <stddef.h>

#include "policy/decide/addr.h"
#include "policy/decide/decide.h"
#include "router/upstream/dial.h"
#include "router/upstream/resolve.h"

/*
 * resolver_files.c: the text of /etc/hosts and /etc/resolv.conf, which c-ares cannot open once the
 * root is empty. Pure.
 */
#define RESOLV_CONF_SERVERS_MAX 8
#define RESOLV_CONF_DOMAINS_MAX 32

struct resolv_conf {
	struct endpoint servers[RESOLV_CONF_SERVERS_MAX];
	char domains[RESOLV_CONF_DOMAINS_MAX][NAME_TEXT_MAX];
	size_t n_servers, n_domains, ndots;
};

/* As in the C library, what is not understood is passed over. */
void resolv_conf_parse(const char *text, size_t len, struct resolv_conf *out);

/* Stores the first @max addresses that @text gives a normalised @name, and returns how many. */
size_t hosts_find(const char *text, size_t len, const char *name, struct addr *out, size_t max);

/* resolve.c: the host's file, as it was last seen. */
const struct resolv_conf *resolve_conf(void);

/*
 * search.c: gives the names to ask for in turn, as the host's search domains have it, but for those
 * that a rule sets apart. @step starts at 0. False when there are no more.
 */
bool search_next(const char *name, size_t *step, char out[static NAME_TEXT_MAX]);

/* records.c: reads the records of @type out of a server's reply. Returns c-ares's status. */
int records_parse(uint16_t type, const unsigned char *reply, int len, struct resolved_records *out);
void records_free(struct resolved_records *records);

/* resolve_ares.c: c-ares on the router's loop, for resolve.c. */
typedef void resolve_ares_done(const struct resolved *answer, uint64_t ttl_ms, void *arg);

/*
 * With no @servers, those of /etc/resolv.conf are used. This opens no socket. It cannot wait for
 * the first look-up: c-ares seeds its query ids from /dev/urandom, and where that is missing it
 * quietly uses ids that anyone can predict.
 */
MUST_CHECK int resolve_ares_open(const struct endpoint *servers, size_t count, struct error *err);

/* The questions that are open go to the new servers too. */
void resolve_ares_set_servers(const struct endpoint *servers, size_t count);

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

/* proxy_request.c: plain HTTP through a proxy that refuses CONNECT for it, as Squid does. */
#define PROXY_REQUEST_SILENCE_S 900

/* Takes the socket and the reference, which may be NULL. Returns the client's socket, or -1. */
struct credential;
int proxy_request_start(int proxy_fd, const char *authority, struct credential *credential);
