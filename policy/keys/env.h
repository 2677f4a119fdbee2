/* The [env] section. */
#pragma once

#include "base/strv.h"

struct policy_env {
	struct strv pass; /* names; a final "*" matches any ending */
	struct strv set;  /* "NAME=VALUE", each name once */
};

/*
 * Adds to `out` what the agent gets of the caller's variables (PATH, TERM, the locale and `pass`),
 * then `set`. Each replaces an entry of the same name, so put defaults such as HOME in first.
 */
void policy_env_apply(const struct policy_env *env, char *const *caller, struct strv *out);
