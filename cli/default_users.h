/* Builds and containers get many users, unless their policy or the machine says otherwise. */
#pragma once

#include "base/error.h"
#include "policy/policy.h"

/* A choice holds this until a policy sets it. Policies are read only once: one may be a pipe. */
#define CHOICE_UNSET UINT32_MAX

/* Decides sandbox.users if it is CHOICE_UNSET. Fails, with the reason, if that comes to one. */
int default_users(struct policy *policy, struct error *why_one);
