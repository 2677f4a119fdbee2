/* The answers that a project keeps: a policy file in its folder of the state directory. */
#pragma once

#include "launcher/core/plan.h"

/* Like policy_flags_resolve(). Under network.ask, the workspace's saved answers count too. */
MUST_CHECK int saved_resolve_policy(const struct policy_flags *flags, struct policy **out,
				    struct error *err);

/* Adds those of the rules ("allow = ...") that the file lacks. *path is to be freed. */
MUST_CHECK int saved_add(const struct launch_plan *plan, const struct strv *rules, char **path,
			 struct error *err);
