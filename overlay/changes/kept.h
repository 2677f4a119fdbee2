/* Each apply that overwrites the user's files first copies them to a new folder, RUN/replaced/N. */
#pragma once

#include "overlay/changes/plan.h"

/* Copies the files whose ruling overwrites them, and sets plan->kept if there are any. */
MUST_CHECK int kept_save_overwritten(struct plan *plan, struct error *err);

/*
 * Clears away the drafts of an apply that stopped. One may be a file that the user saved in the
 * moment of its replacement, so any with unknown content is kept, and named on stderr.
 */
MUST_CHECK int kept_clear_drafts(struct plan *plan, struct error *err);
