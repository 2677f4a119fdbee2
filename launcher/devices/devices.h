/* sandbox.devices: what the machine's CDI specs add to a sandbox's mounts and variables. */
#pragma once

#include "launcher/core/plan.h"

struct devices {
	json_t *answer;			  /* of agentrun-cdi; NULL if the policy names no device */
	struct policy_mounts read, write; /* their texts belong to `answer` */
};

MUST_CHECK int devices_resolve(struct devices *devices, const struct launch_plan *plan,
			       struct error *err);

/* Sets the specs' variables, apart from those that the policy sets itself. */
void devices_set_variables(const struct devices *devices, const struct policy *policy,
			   struct strv *env);

void devices_free(struct devices *devices);
