/* Applies a run's changes to the host. All are checked before the first is written. */
#pragma once

#include "overlay/changes/plan.h"

/*
 * Fills in the plan, and carries it out unless a ruling is a conflict. That is no error. The caller
 * holds the run's lock.
 */
MUST_CHECK int apply_changes(struct plan *plan, const struct changes *changes,
			     const struct apply_request *request, struct error *err);
