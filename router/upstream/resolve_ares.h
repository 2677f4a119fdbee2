/* c-ares on the router's loop, for resolve.c. */
#pragma once

#include "router/upstream/resolve.h"

typedef void resolve_ares_done(const struct resolved *answer, uint64_t ttl_ms, void *arg);

/*
 * With no @servers, those of /etc/resolv.conf are used. This opens no socket. It cannot wait for
 * the first look-up: c-ares seeds its query ids from /dev/urandom, and where that is missing it
 * quietly uses ids that anyone can predict.
 */
MUST_CHECK int resolve_ares_open(const struct endpoint *servers, size_t count, struct error *err);

/* Asks for A and AAAA records. Calls @done once, perhaps before returning. */
void resolve_ares_ask(const char *name, resolve_ares_done *done, void *arg);
