/* Opens a connection from the host, under the policy: TCP, perhaps through the proxy, or UDP. */
#pragma once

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
