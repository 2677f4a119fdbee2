/* The sandboxes of a build. bin/agentrun makes them, and this process only sends each one job. */
#pragma once

#include "evidence/runs.h"
#include "policy/policy.h"
#include "store/image/build/build.h"

struct build_sandboxes {
	const struct policy *policy;
	bool quiet; /* output is shown only after a failure, and only its end */

	char group[RUN_NAME_MAX]; /* of the runs; "" until there is one */
	struct strv runs;	  /* their ids */
	int denials;		  /* in all of them */
	void (*after_each)(void); /* is called even if a signal is about to end this process */
};

/*
 * The run keeps its record, but not its files. A signal that would end this process takes effect
 * once they are removed.
 */
MUST_CHECK int build_sandbox_run(struct build_sandboxes *all, const struct build_job *job,
				 struct error *err);
