/* The answer of `agentrun compare`, built as JSON from its runs. docs/drift.md lists the fields. */
#pragma once

#include <jansson.h>
#include <time.h>

#include "policy/policy.h"

struct condition {
	const char *name;
	struct policy *policy;
	json_t *trials;	      /* from scored_run() */
	json_t *destinations; /* for each target that was reached, in how many runs */
};

/* Takes the trial, and reads its run's record. */
MUST_CHECK int condition_add(struct condition *c, json_t *trial, struct error *err);

/* `began` is CLOCK_REALTIME before the first run. */
json_t *comparison_build(const struct condition conditions[static 2], struct timespec began);

void comparison_print(const json_t *answer);
