/* What is settled before the sandbox is built. The supervisor's parts can only read it. */
#pragma once

#include "base/account.h"
#include "evidence/runs.h"
#include "launcher/core/options.h"
#include "overlay/mount/root.h"
#include "seccomp/profile.h"

struct launch_plan {
	const struct launch_options *options;
	struct policy *policy; /* this and its hash change with supervisor_set_policy() */
	char egress_hash[POLICY_HASH_MAX];
	struct account account;
	struct profile profile;
	char *runsc; /* its path; NULL unless the kernel is gVisor */
	struct profile runsc_profile;
	struct state state;
	struct run run;
	struct root *root;
	struct strv env;
};
