/* Tells whether an address is that of a service's host, by looking each of those hosts up. */
#pragma once

#include "policy/decide/decide.h"

struct service_lookup;

/* @claim is the service's `host` rule, or NULL. */
typedef void service_lookup_done(const struct rule *claim, void *arg);

/* Calls @done once, never before returning; the look-up is freed after that. */
struct service_lookup *service_lookup_start(const struct addr *addr, service_lookup_done *done,
					    void *arg);

/* Gives up without calling back. Takes NULL. */
void service_lookup_cancel(struct service_lookup *s);
