/* Whether an address is the host's own. The kernel is asked each time: addresses come and go. */
#pragma once

#include "base/cleanup.h"
#include "base/error.h"
#include "policy/decide/decide.h"

/* Call before the lockdown. */
MUST_CHECK int host_addresses_open(struct error *err);

/*
 * For policy/decide/decide.h: those of the host's addresses that a connection to @addr could reach.
 * Valid until the next call. When the kernel gives no answer, @addr counts as one of them.
 */
const struct host_addresses *host_addresses_near(const struct addr *addr);
