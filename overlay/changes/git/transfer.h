/* Brings the refs, HEADs and indexes of one repository to the host. */
#pragma once

#include "overlay/changes/git/parts.h"

/* Fails while git is busy there. For a dry run it also tells what would happen. */
MUST_CHECK int transfer_check_refs(const struct git_folder *folder, struct error *err);

/* The run's objects must be on the host by now. */
MUST_CHECK int transfer_refs(const struct git_folder *folder, struct error *err);
