/* A pull is no run, so a policy does not have to allow it. But it can forbid it. */
#pragma once

#include "policy/policy.h"

/* -EPERM if a `deny` or a `tripwire` names the registry of this image. */
MUST_CHECK int registry_check(const char *reference, const struct policy *policy,
			      struct error *err);
