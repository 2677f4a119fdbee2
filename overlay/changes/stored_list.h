/* Lists of changes in RUN/files. stored_list.c has the formats. */
#pragma once

#include "overlay/changes/changes.h"

#define STORED_CHANGES "changes"

/* Fills in changes->v from the list `name`. -ENOENT if there is none. */
MUST_CHECK int stored_list_load(struct changes *changes, const char *name, struct error *err);

/* Gives the changes that --from brought along the bases that changes_bequeath() stored. */
MUST_CHECK int stored_list_inherit(struct changes *changes, struct error *err);
