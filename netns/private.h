/* The steps of netns.c. */
#pragma once

#include <netinet/in.h>

#include "base/error.h"
#include "base/netlink.h"

/* link.c: the veth pair, with its addresses, routes and neighbours. */
#define LINK_LOOPBACK_INDEX 1

/*
 * Joins two fresh namespaces, each given by a NETLINK_ROUTE socket made in it. `sandbox_ns` is the
 * sandbox's namespace itself. Returns once both ends can send.
 */
MUST_CHECK int link_build(unsigned features, struct netlink *router, struct netlink *sandbox,
			  int sandbox_ns, struct error *err);

/* rules.c: the packet rules of the router's namespace. They name no destination. */

/* Where admitted SYNs are sent. No packet from the sandbox can have a loopback address. */
#define RULES_LISTENER_ADDR INADDR_LOOPBACK
#define RULES_LISTENER_PORT 1

/* Installs the rules in the current namespace. Gives the socket on which held packets arrive. */
MUST_CHECK int rules_install(unsigned features, int *capture_fd, struct error *err);
