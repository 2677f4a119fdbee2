/* The workspace over a launch: where it starts from, and what the user hears of it at the end. */
#pragma once

#include "evidence/result.h"
#include "launcher/core/plan.h"

struct workspace {
	struct changes *earlier; /* of the run that --from names, or NULL */
	struct root_changes changes;
	uint64_t own[3]; /* under files.live, by enum change_kind: the files that are not git's */
};

/* For --from. It comes before the run is made, which would be `last` itself. */
MUST_CHECK int workspace_open_earlier(struct workspace *w, const struct launch_plan *plan,
				      struct result *result, struct error *err);

/* Tidies the layers and puts the counts in the result. Returns how many files changed, or -1. */
int64_t workspace_finish(struct workspace *w, const struct launch_plan *plan,
			 struct result *result);

/* After the summary: how to see the changes, and what an overlay may have got in the way of. */
void workspace_advise(const struct workspace *w, const struct launch_plan *plan,
		      const struct result *result);

/* Last of all. It carries out --rm. */
void workspace_release(struct workspace *w, const struct launch_plan *plan);
