/*
 * The rules of two policies cut all destinations into classes that neither policy tells apart.
 * These functions give one member of each class, so that asking decide.h about every sample says
 * all that can be said, and no second reading of the rules can drift from the first.
 */
#pragma once

#include "policy/decide/decide.h"

struct samples {
	struct strv names;
	struct addr *addrs;
	size_t n_addrs;
};

struct samples samples_of(const struct policy *const policy[static 2],
			  const struct host_addresses *local);
void samples_free(struct samples *s);

/* The classes of ports for the host of `t`, in order. Returns their number; free `*out`. */
size_t samples_ports(const struct policy *const policy[static 2], const struct target *t,
		     struct ports **out);
