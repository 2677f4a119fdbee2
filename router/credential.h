/*
 * What to attach to a request. The supervisor reads secrets, mints tokens and fills in the headers;
 * the router asks when it first needs a credential, and again once that one has expired.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <sys/queue.h>

#include "base/error.h"
#include "base/strv.h"

/* Read-only, and counted: a request holds its own until the response has been redacted. */
struct credential {
	struct strv names, values; /* headers, in step; fit to be sent as they are */
	struct strv secrets;	   /* each form of the secret that a response must not show */
	char *error;		   /* or why there is none: fit for the record and the agent */

	/* Private. */
	unsigned references;
	uint64_t expires_ms;
};

/* Lives in whatever waits for a credential. Set the first two fields; zero the rest. */
struct credential_wait {
	/* Gets a reference. Check its `error`. */
	void (*arrived)(struct credential *credential, void *arg);
	void *arg;

	struct credential_slot *slot; /* NULL when not waiting */
	TAILQ_ENTRY(credential_wait) link;
};

/*
 * A reference to the credential of a service (or of ROUTER_PROXY), if a fresh one is at hand; that
 * has no `error`. Otherwise NULL, and @wait's function is called once, in a later turn. Ask only
 * after the request has been allowed, and only for a service that has something to attach.
 */
struct credential *credential_get(const char *service, struct credential_wait *wait);

/* Nobody is called. Harmless when not waiting. */
void credential_cancel(struct credential_wait *wait);

/* The upstream answered 401 or 407: the next request asks the supervisor again. */
void credential_rejected(struct credential *credential);

/* Drops a reference; the last one wipes it. Takes NULL. */
void credential_release(struct credential *credential);

/* For commands.c: a ROUTER_CREDENTIAL message. */
MUST_CHECK int credential_receive(const void *payload, size_t len, struct error *err);

/* The policy has changed, and with it perhaps a service's headers and its token's claims. */
void credential_expire_all(void);
