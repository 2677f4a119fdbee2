/* Carrying a run's changes into another tree: the host's, a later run's or a snapshot's. */
#pragma once

#include "overlay/changes/changes.h"

struct placement {
	const struct change *change;
	int top;	  /* nothing is written outside this folder */
	const char *path; /* in it */
};

enum place_state {
	PLACE_PENDING,	/* the tree has what the run started from */
	PLACE_DONE,	/* it has what the run left */
	PLACE_CONFLICT, /* it has something else, which would be lost */
	PLACE_BLOCKED,	/* a file or symlink stands where the path needs a folder */
};

enum place_state place_examine(const struct changes *changes, const struct placement *placement);

/* Sockets, FIFOs and devices cannot be carried, nor what lies too deep. */
bool place_is_possible(const struct change *change);

enum place_manner {
	PLACE_AS_COPY, /* with the run's times */
	PLACE_AS_EDIT, /* as written now, synced before it replaces a file; by root, for its owner
			*/
};

/*
 * Writes the changes, which are sorted by path. Each file appears whole, additions come before
 * removals, and it can be repeated after any interruption. A folder that is to go stays if it
 * holds anything else. Setuid and setgid bits of files are dropped.
 */
MUST_CHECK int place_all(const struct changes *changes, const struct placement *v, size_t n,
			 enum place_manner manner, struct error *err);
