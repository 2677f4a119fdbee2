/* The subcommands of `agentrun policy`. Each is a function here and a row in policy.c. */
#pragma once

#include "cli/command.h"
#include "policy/policy.h"

extern struct policy_settings {
	const struct policy *policy; /* the resolved POLICY of a subcommand that takes one */
	const char *policy_arg;
	const char *resolves_to, *exceptions;
	bool json, canonical, markdown, egress, narrower_ok;
} policy_settings;

/* Each returns 0 for yes, 1 for no, or -errno. POLICY is no longer among its operands. */
int policy_cmd_check(struct invocation *call, struct error *err);
int policy_cmd_show(struct invocation *call, struct error *err);
int policy_cmd_hash(struct invocation *call, struct error *err);
int policy_cmd_test(struct invocation *call, struct error *err);
int policy_cmd_diff(struct invocation *call, struct error *err);
int policy_cmd_learn(struct invocation *call, struct error *err);
int policy_cmd_set(struct invocation *call, struct error *err);
int policy_cmd_init(struct invocation *call, struct error *err);

/* The finished policy that a file or name gives, with no flag. */
MUST_CHECK int policy_read(const char *arg, struct policy **out, struct error *err);
