/* The changes of a run under files.live: its inventory at the start against a later one. */
#pragma once

#include "overlay/changes/changes.h"
#include "overlay/live/inventory.h"

struct live_layer {
	int packs, top; /* top is negative if the folder is gone */
	struct inventory start, later;
};

struct live_changes {
	int dir;	/* RUN/live */
	bool until_now; /* the end is not known, so what was done since the run counts too */
	size_t n;
	struct live_layer layers[];
};

/* Fills in changes->v and changes->live, for changes->layers. */
MUST_CHECK int live_changes_open(struct changes *changes, const char *run_dir, struct error *err);
void live_changes_close(struct live_changes *live);

/* Makes the list run up to now, if the host has since lost the workspace or its repository. */
MUST_CHECK int live_changes_add_losses(struct changes *changes, struct error *err);

/* Appends what the path held before the change, or after it. */
MUST_CHECK int live_change_read(const struct changes *changes, const struct change *change,
				bool after, size_t max, struct buf *out);
