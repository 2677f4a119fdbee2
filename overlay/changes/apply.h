/* Applies a run's changes to the host. All are checked before the first is written. */
#pragma once

#include "overlay/changes/changes.h"

enum verdict {
	VERDICT_UNCHOSEN,
	VERDICT_WRITE,
	VERDICT_PRESENT, /* the host has it already */
	VERDICT_HELD,
	VERDICT_CONFLICT,
};

struct ruling {
	enum verdict verdict;
	const char *why; /* of what is held, or in conflict */
};

struct apply_request {
	const char *folder; /* a real path */
	bool elsewhere;	    /* it is not the run's own base */
	const bool *chosen; /* of each change */
	bool trust;	    /* also write what would be held back */
	bool force;	    /* overwrite the host's edits */
	bool dry_run;
};

/* Fills in a ruling for each change, and writes unless one is a conflict. That is no error. */
MUST_CHECK int apply_changes(const struct changes *changes, const struct apply_request *request,
			     struct ruling *rulings, struct error *err);
