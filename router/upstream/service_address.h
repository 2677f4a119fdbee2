/* Tells whether an address is that of a service's host, by looking each of those hosts up. */
#pragma once

#include "policy/decide/decide.h"

struct detour;

/* @claim is the service's `host` rule, or NULL. */
typedef void detour_done(const struct rule *claim, void *arg);

/* Calls @done once, never before returning; the detour is freed after that. */
struct detour *detour_start(const struct addr *addr, detour_done *done, void *arg);

/* Gives up without calling back. Takes NULL. */
void detour_cancel(struct detour *d);
