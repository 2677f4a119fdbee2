/*
 * network.ask: the destinations that the router has asked about, and telling the user of them. One
 * that nobody answered in time stays, since the user may yet want it for the agent's next attempt.
 */
#pragma once

#include <jansson.h>

#include "base/error.h"
#include "base/strv.h"
#include "protocol/router.h"

#define QUESTIONS_MAX (2 * ROUTER_QUESTIONS_MAX)

/* A new array of {target, left_ms}: those that wait, oldest first, and then the others with 0. */
json_t *questions_list(void);

/* The targets that the destinations mean. Each must be a target, or the host of some. */
MUST_CHECK int questions_find(const struct strv *destinations, struct strv *targets,
			      struct error *err);

/* For answers that change no rule. A question that gets a rule goes by itself. */
void questions_forget(const struct strv *targets);
