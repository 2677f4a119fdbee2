/* Compares the jobs of a replay with those of its original. */
#pragma once

#include "cli/replay/steps.h"

/* A new object: `same`, `count`, the numbers that `differ`, and how the `first` of those does. */
json_t *job_verdict_build(const struct steps *recorded, const struct steps *replayed);
