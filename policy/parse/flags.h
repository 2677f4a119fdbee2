/* A policy as a command line gives it: files or names, and then flags that set keys. */
#pragma once

#include "policy/policy.h"

#define POLICY_FLAG_FILE "policy"

struct policy_flag {
	const char *name; /* without dashes. POLICY_FLAG_FILE loads the policy that `arg` names */
	const char *key;  /* the one that it sets; NULL if `arg` is "section.key=value" */
	const char *arg;
};

/* All is borrowed. */
struct policy_flags {
	struct policy_flag *v;
	size_t n;
};

bool policy_flag_is_file(const struct policy_flag *flag);

/* Puts a file or name before those that there are. `v` is NULL or from ARRAY_PUSH(). */
void policy_flags_prepend(struct policy_flags *flags, const char *file);

/* The finished policy: defaults, each file, then the other flags. `places` as for policy_new(). */
MUST_CHECK int policy_flags_resolve(const struct policy_flags *flags,
				    const struct policy_places *places, struct policy **out,
				    struct error *err);

/* The same on top of a policy that is not yet finished. */
MUST_CHECK int policy_flags_apply(const struct policy_flags *flags, struct policy *p,
				  struct error *err);
