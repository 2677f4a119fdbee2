/* The veth pair, with its addresses, routes and neighbours. */
#pragma once

#include "base/cleanup.h"
#include "base/error.h"
#include "base/netlink.h"

#define LINK_LOOPBACK_INDEX 1

/*
 * Joins two fresh namespaces, each given by a NETLINK_ROUTE socket made in it. `sandbox_ns` is the
 * sandbox's namespace itself. Returns once both ends can send.
 */
MUST_CHECK int link_build(unsigned features, struct netlink *router, struct netlink *sandbox,
			  int sandbox_ns, struct error *err);
