/*
 * Looks names up on the host: in /etc/hosts, then at the policy's resolvers or the host's. A name
 * is asked for exactly as given, with no search domain. It is called only with the upstream of
 * an allowed connection, or with a service's host that could be one.
 */
#pragma once

#include <sys/queue.h>

#include "base/error.h"
#include "policy/decide/addr.h"

#define RESOLVE_ADDRS_MAX 16
#define RESOLVE_PENDING_MAX 1024 /* different names being asked for at once */
#define RESOLVE_CACHE_MAX 1024
#define RESOLVE_TTL_MAX_MS 60000
#define RESOLVE_TRY_MS 2000 /* the first wait for each server; the second is twice as long */

struct resolved {
	struct addr addrs[RESOLVE_ADDRS_MAX]; /* best first, with the families taking turns */
	size_t count;
	const char *error; /* static text, if there are none */
};

/* Lives in whatever waits for an answer. Set the first two fields; zero the rest. */
struct resolve_wait {
	void (*answered)(const struct resolved *answer, void *arg);
	void *arg;

	bool waiting;
	LIST_ENTRY(resolve_wait) link;
};

/* Call before the lockdown. */
MUST_CHECK int resolve_open(struct error *err);

/* Calls @wait's function once, perhaps before returning. */
void resolve_start(const char *name, struct resolve_wait *wait);

/* Harmless when not waiting. */
void resolve_cancel(struct resolve_wait *wait);
