/* The subcommands of `agentrun policy`. Each is a function here and a row in policy.c. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#include "policy/policy.h"

/* The options that only some subcommands take. */
enum policy_extra {
	EXTRA_CANONICAL,
	EXTRA_RESOLVES_TO,
	EXTRA_MARKDOWN,
	EXTRA_EXCEPTIONS,
	EXTRA_NARROWER_OK,
	EXTRA_COUNT
};

struct policy_call {
	const struct policy *policy; /* NULL unless the row says that it takes one */
	const char *policy_arg;
	char **operands; /* those after the policy; ends with NULL */
	bool json;
	const char *extras[EXTRA_COUNT]; /* NULL if not given; "" if it takes no value */
};

/* Each returns 0 for yes, 1 for no, or -errno with `err` filled. */
int policy_cmd_check(const struct policy_call *call, struct error *err);
int policy_cmd_show(const struct policy_call *call, struct error *err);
int policy_cmd_hash(const struct policy_call *call, struct error *err);
int policy_cmd_test(const struct policy_call *call, struct error *err);
int policy_cmd_diff(const struct policy_call *call, struct error *err);
int policy_cmd_learn(const struct policy_call *call, struct error *err);
int policy_cmd_set(const struct policy_call *call, struct error *err);
int policy_cmd_init(const struct policy_call *call, struct error *err);

/* The finished policy that a file or name gives, with no flag. */
MUST_CHECK int policy_read(const char *arg, struct policy **out, struct error *err);

/* Prints `answer` on one line, and drops the reference. */
void policy_print_json(json_t *answer);
