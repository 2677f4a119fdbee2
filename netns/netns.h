/*
 * The sandbox's network: two namespaces joined by a veth pair. The far one has no uplink. It holds
 * only the sockets below, and whatever leaves the sandbox does so because the router, which owns
 * them, copied it to a socket of the host's.
 */
#pragma once

#include <semaphore.h>

#include "base/error.h"
#include "protocol/network.h"

/* What the link carries besides TCP over IPv4. Each has a price, so it is there only on request. */
enum netns_feature {
	NETNS_UDP = 1 << 0,  /* held datagrams are whole */
	NETNS_IPV6 = 1 << 1, /* left out if the kernel has none */
};

struct netns {
	int sandbox;		    /* the sandbox's namespace, for setns() */
	int sockets[NETNS_SOCKETS]; /* these alone keep the router's namespace alive */
};

/*
 * Builds both namespaces. The link carries packets as soon as this returns.
 *
 * `proc` is a writable /proc, and best a new one: in the host's, a look-up under sys/net compares
 * an entry for each network namespace that has made one.
 *
 * The caller needs full capabilities in its user namespace and a mapped gid. It is left in one of
 * the new namespaces, so call this from a worker that hands the descriptors on and exits. Closing
 * the last copy of NETNS_CAPTURE can wait for an RCU grace period: keep that off the launch path.
 *
 * `made`, unless NULL, is posted once out->sandbox can be entered and `proc` is no longer needed.
 * The caller then closes `out` even after a failure.
 *
 * When the kernel lacks something, the error names the feature and its module.
 */
MUST_CHECK int netns_build(int proc, unsigned features, struct netns *out, sem_t *made,
			   struct error *err);

/* Closes every descriptor that is not -1, and sets it to -1. */
void netns_close(struct netns *ns);
