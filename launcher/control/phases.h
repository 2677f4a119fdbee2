/*
 * The `policy` request. The supervisor's own policy changes as the order is sent, so that whatever
 * it tells the router next is under the new one. The event is recorded when the router confirms:
 * after all that it judged by the old rules, and before all that it judges by the new.
 */
#pragma once

#include "base/strv.h"
#include "launcher/control/control.h"

/* A phase that is the present policy with a little more. Any member may be empty; all is borrowed.
 */
struct amendment {
	const struct strv *rules; /* lines for [network] */
	const struct strv *once;  /* lines that policy.expect must admit, and that are not kept */
	bool widens;		  /* in a way that its rules do not show */
	json_t *facts;		  /* more fields for the event and the answer */
	struct client *client;
	json_t *reply;				     /* more fields for the answer alone */
	int (*before)(void *arg, struct error *err); /* once it has passed every check */
	void *arg;
};

MUST_CHECK int phases_amend(struct supervisor *s, const struct amendment *amendment,
			    struct error *err);

/* Frees the launch's rules and services, so call it once nothing points into them. */
void phases_finish(void);
