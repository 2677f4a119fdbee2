/* The smallest additions to a policy that would have let a run's denied requests through. */
#pragma once

#include "evidence/event.h"

#define LEARN_LINES_MAX 1000 /* of each of the two lists */

/* Each list maps a key of its own to an object that has `attempts`. */
struct proposals {
	const struct policy *policy;
	json_t *additions; /* with `section`, `key`, `value`, and perhaps `note` */
	json_t *skipped;   /* with `target` and `why` */
	uint64_t overflow; /* attempts for which a list had no room */
};

/* An event_fn, for a struct proposals. */
void learn_event(json_t *event, void *proposals);
