/* Puts paths of a live workspace back as the run found them. It follows no symlink. */
#pragma once

#include "overlay/changes/changes.h"

enum undo_outcome {
	UNDO_NOTHING, /* it was not chosen, or is as it was already */
	UNDO_RESTORED,
	UNDO_REMOVED,
	UNDO_LEFT, /* it belongs to another work tree of the repository */
	UNDO_LOST, /* there is no copy of it */
	UNDO_OUTCOMES
};

struct undo {
	const struct changes *changes;
	const char *run_dir;
	const bool *chosen;
	bool named; /* the user gave paths, so other work trees are not spared */
	bool dry_run;
	enum undo_outcome *outcomes; /* of each change, zeroed by the caller */
	char *kept; /* the folder with all that was replaced, or NULL; to be freed */
};

/* After a failure or a kill, calling it again finishes the job. */
MUST_CHECK int undo_changes(struct undo *undo, struct error *err);

/* undo_git.c: sets the outcome of what must stay of git's, and clears its place in `wanted`. */
void undo_spare_git(const struct undo *undo, bool *wanted);
