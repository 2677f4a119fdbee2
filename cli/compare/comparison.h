/* The answer of `agentrun compare`, built as JSON from its runs. docs/drift.md lists the fields. */
#pragma once

#include <jansson.h>
#include <time.h>

#include "policy/policy.h"

struct side {
	const char *name;
	struct policy *policy;
	json_t *runs;	      /* from scored_run() */
	json_t *destinations; /* for each target that was reached, in how many runs */
};

/* Takes the reference to the scored run, and reads its record. */
MUST_CHECK int side_add_run(struct side *c, json_t *scored, struct error *err);

/* `began` is CLOCK_REALTIME before the first run. */
json_t *comparison_build(const struct side c[static 2], struct timespec began);

void comparison_print(const json_t *answer);
