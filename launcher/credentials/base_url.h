/* Keeps a key that is meant for the caller's own gateway from going to a model's vendor. */
#pragma once

#include "launcher/core/plan.h"

/* Fails if a variable such as ANTHROPIC_BASE_URL would be dropped and its key sent; may warn. */
MUST_CHECK int base_url_check(const struct launch_plan *plan, struct error *err);
