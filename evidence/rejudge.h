/* What another policy would have said to a recorded request. Nothing is looked up or sent. */
#pragma once

#include "evidence/event.h"

enum rejudged {
	REJUDGED_NOTHING, /* the event is not a request that went through */
	REJUDGED_ALLOWED,
	REJUDGED_REFUSED,
	REJUDGED_UNKNOWN, /* the record does not hold what the policy would look at */
};

struct rejudge {
	const struct policy *then, *now; /* the run's own, and the other */
	json_t *spent;			 /* tokens by service; starts as an empty object */
};

/* Give it every event, in order. `why` gets the reason and rule if it is refused or unknown. */
enum rejudged rejudge_event(struct rejudge *j, const json_t *event, struct verdict *why);
