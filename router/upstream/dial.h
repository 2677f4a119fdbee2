/* Opens a connection from the host, under the policy: TCP, perhaps through the proxy, or UDP. */
#pragma once

#include "base/error.h"
#include "base/msg.h"
#include "policy/decide/decide.h"

#define DIAL_TIMEOUT_MS 30000	    /* after the last address was tried */
#define DIAL_STAGGER_MS 250	    /* then the next address is tried beside the earlier ones */
#define DIAL_PROXIED_LOOKUP_MS 1000 /* then the name is left to the proxy */

enum dial_outcome {
	DIAL_CONNECTED,
	DIAL_DENIED,	  /* the policy refuses each address of the name; the caller records it */
	DIAL_REFUSED,	  /* the port is closed */
	DIAL_UNREACHABLE, /* no address, no route or no answer */
};

struct dial_result {
	enum dial_outcome outcome;
	int fd;		       /* connected: non-blocking, and now the caller's */
	struct addr addr;      /* connected: the peer. Denied: the first address refused */
	struct verdict denial; /* denied */
	const char *error;     /* unless connected: why, as static text */
};

struct dial;
typedef void dial_done(const struct dial_result *result, void *arg);

/*
 * Dials the `upstream` of a verdict that allowed the connection and is already in the record. A
 * name is resolved, and only those of its addresses that the policy accepts are tried. @done is
 * called once, never before this returns; by then the dial has been freed. Pass the
 * verdict's `may_reach_service` as @avoid_services, which denies the addresses of services' hosts.
 */
struct dial *dial_start(const struct target *upstream, bool avoid_services, dial_done *done,
			void *arg);

/* For tunnel.c: the same, but direct, and to whatever address @proxy has. */
struct dial *dial_proxy_itself(const struct target *proxy, dial_done *done, void *arg);

/* Gives up without calling back. Takes NULL. */
void dial_cancel(struct dial *dial);

/* join.c: connects to another run, by asking the supervisor: the router can reach no sandbox by
 * itself. */
struct join;

/* Whether `upstream` is another run. */
bool join_serves(const struct target *upstream);

/* As dial_start(), for such an `upstream`. */
struct join *join_start(const struct target *upstream, uint64_t flow, dial_done *done, void *arg);

/* Gives up without calling back. Takes NULL. */
void join_cancel(struct join *join);

/* For ROUTER_JOINED and ROUTER_NOT_JOINED. */
MUST_CHECK int join_take_answer(struct msg *msg, struct error *err);

/* host_addresses.c: whether an address is the host's own. The kernel is asked each time: addresses
 * come and go. */

/* Call before the lockdown. */
MUST_CHECK int host_addresses_open(struct error *err);

/*
 * For policy/decide/decide.h: those of the host's addresses that a connection to @addr could reach.
 * Valid until the next call. When the kernel gives no answer, @addr counts as one of them.
 */
const struct host_addresses *host_addresses_near(const struct addr *addr);
