#pragma once

#include "base/account.h"
#include "base/strv.h"
#include "overlay/mount/root.h"
#include "policy/policy.h"

/* Fills `env` with the agent's variables: ours, the caller's that pass, then the policy's. */
void environment_build(struct strv *env, const struct policy *policy, const struct account *account,
		       const struct root *root, const char *run_id);
