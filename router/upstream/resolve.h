/*
 * Looks names up on the host: in /etc/hosts, then at the policy's resolvers or the host's. It is
 * called only with a name that the policy allows, or with a service's host that could be one.
 */
#pragma once

#include <sys/queue.h>

#include "base/buf.h"
#include "base/error.h"
#include "base/msg.h"
#include "policy/decide/addr.h"
#include "policy/decide/name.h"

#define RESOLVE_ADDRS_MAX 16
#define RESOLVE_PENDING_MAX 1024 /* different names being asked for at once */
#define RESOLVE_CACHE_MAX 1024
#define RESOLVE_TTL_MAX_MS 60000
#define RESOLVE_TRY_MS 2000 /* the first wait for each server; the second is twice as long */

struct resolved {
	struct addr addrs[RESOLVE_ADDRS_MAX]; /* best first, with the families taking turns */
	size_t count;
	const char *error; /* static text, if there are none */
	bool absent;	   /* and a server said so */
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

/* For ROUTER_NEW_RESOLV_CONF and ROUTER_NEW_HOSTS. */
MUST_CHECK int resolve_take_file(struct msg *msg, struct error *err);

/* Empties the cache. */
void resolve_forget_all(void);

struct resolved_records {
	struct buf *v; /* the value of each, as on the wire */
	size_t count;
	bool failed;
};

typedef void resolve_records_done(const struct resolved_records *answer, void *arg);

/* Asks for SRV or TXT records, with no cache or search. Calls @done once, perhaps at once. */
void resolve_records(const char *name, uint16_t type, resolve_records_done *done, void *arg);

/* search.c: the allowed name that one label, which no rule matches, is short for on this host. */
bool search_complete(const char *name, char out[static NAME_TEXT_MAX]);
