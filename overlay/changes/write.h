/* Writes a run's changes into another tree: the host's, a later run's or a snapshot's. */
#pragma once

#include "overlay/changes/changes.h"

struct change_target {
	const struct change *change;
	int top;	  /* nothing is written outside this folder */
	const char *path; /* in it */
};

enum target_state {
	TARGET_UNCHANGED,  /* the tree has what the run started from */
	TARGET_UP_TO_DATE, /* it has what the run left */
	TARGET_CONFLICT,   /* it has something else, which would be lost */
	TARGET_BLOCKED,	   /* a file or symlink stands where the path needs a folder */
};

enum target_state target_examine(const struct changes *changes, const struct change_target *target);

/* Sockets, FIFOs and devices cannot be written, nor can a CHANGE_TOO_DEEP. */
bool change_can_be_written(const struct change *change);

enum write_style {
	WRITE_AS_COPY, /* with the run's times */
	WRITE_AS_EDIT, /* with new times and the old owner, synced before it replaces a file */
};

/*
 * Writes the changes, which are sorted by path. Each file appears whole, additions come before
 * removals, and it can be repeated after any interruption. A folder that is to go stays if it
 * holds anything else. Setuid and setgid bits of files are dropped.
 */
MUST_CHECK int changes_write(const struct changes *changes, const struct change_target *v, size_t n,
			     enum write_style style, struct error *err);
