/*
 * How a container reaches others: each name and address that a peer has on a shared network is a
 * `map` to its run. One that is only on internal networks has nothing else.
 */
#pragma once

#include "docker/container.h"

/* Adds the container's network rules as they are now. */
void peers_add_flags(struct container *c, struct strv *flags);

/*
 * Changes the policy of each live sandbox whose rules are out of date, as a recorded phase. Only a
 * failure for `c` is an error. Waits.
 */
MUST_CHECK int peers_update(struct container *c, struct error *err);

/* Appends the flags that leave a run under this policy nothing to reach. */
void peers_close_ways_out(const struct policy *policy, struct strv *flags);
