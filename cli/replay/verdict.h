/* How a replay differs from the run that it repeated: see docs/replay.md. */
#pragma once

#include "cli/replay/original.h"

/* Gives a new object. `run` has finished. */
MUST_CHECK int verdict_build(const struct original *o, const struct run *run, bool with_jobs,
			     json_t **verdict, struct error *err);

/* Says it on standard error. */
void verdict_print(const json_t *verdict);
