/* How a run ended, in a form that can travel and be compared. */
#pragma once

#include "evidence/runs.h"

/*
 * A new object with `run`, `outcome`, `exit_code`, `recording` as in result.json, and `files`:
 * each changed path outside .git with its new mode and digest.
 */
MUST_CHECK int run_summary_of(const struct run *run, json_t **out, struct error *err);

struct changes;

/*
 * A new object for the recipe of a run with --from. Its diff holds these changes too, but that of
 * its replay, which starts with them, does not.
 */
json_t *run_summary_inherited(const struct changes *earlier);
