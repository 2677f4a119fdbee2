/* Judges the open connections again when the policy changes. */
#pragma once

#include "policy/policy.h"

/* Cuts each flow that router.policy would refuse, or would treat otherwise than @previous did. */
void rejudge_flows(const struct policy *previous);
