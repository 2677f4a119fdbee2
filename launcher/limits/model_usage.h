/* The supervisor's part in guarding model APIs: the budget, the warning, and result.json. */
#pragma once

#include "launcher/supervisor.h"

/* Once the policy is known, and again whenever it changes. */
void model_usage_see_policy(struct launch *l, const struct policy *policy);

/* For each of the router's events, after it was recorded. */
void model_usage_see_event(struct supervisor *s, const json_t *event);
