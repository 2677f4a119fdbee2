/* The deadline of a live run. */
#pragma once

#include "launcher/core/supervisor.h"

/* Time in quarantine does not count. The second gives LIMIT_NONE if there is no deadline. */
uint64_t limits_elapsed_ms(struct supervisor *s);
uint64_t limits_left_ms(struct supervisor *s);

/* Adds to limits.wall, and records that. */
MUST_CHECK int limits_extend(struct supervisor *s, uint64_t ms, struct error *err);
