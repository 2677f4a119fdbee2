/* For an index that apply takes whole, since libgit2 cannot merge it. */
#pragma once

#include "overlay/changes/plan.h"

/* Names the held-back paths that `run`, the new content of that index, stages anew. */
void staged_warn_of_paths(struct plan *plan, const struct change *index, const struct buf *run,
			  size_t id_size);
