/* The supervisor's part in guarding model APIs: the budget, the warning, and result.json. */
#pragma once

#include "launcher/core/supervisor.h"

/* Warns of a model API that the policy leaves unguarded. The part repeats it for a new policy. */
void model_usage_check_policy(const struct launch_plan *plan, struct result *result);
