/* Writes a run's changes into another tree: the host's, a later run's or a snapshot's. */
#pragma once

#include "overlay/changes/changes.h"
#include "overlay/changes/swap.h"

struct change_target {
	const struct change *change;
	int top;	  /* nothing is written outside this folder */
	const char *path; /* in it */
	/* The rest is for WRITE_AS_EDIT. */
	struct stamp seen;  /* what the path must still hold */
	bool seen_is_base;  /* if so, it becomes the run's original */
	const char *source; /* a file in RUN/files to write in place of the run's, or NULL */
	mode_t source_mode;
};

/* Sockets, FIFOs and devices cannot be written, nor can a CHANGE_TOO_DEEP. */
bool change_can_be_written(const struct change *change);

/* Its new mode, without the setuid and setgid bits of a file. */
mode_t change_written_mode(const struct change *change);

/* The name under which a change waits in its folder, to be freed. A kill may leave it there. */
char *change_draft_name(const struct changes *changes, const struct change *change);

enum write_style {
	WRITE_AS_COPY, /* into a tree of ours, with the run's times */
	/*
	 * Into the user's, with new times and the old owner. No file gets a name before its content
	 * is on disk, nothing is removed before all that is new is, and all is when it returns.
	 * -ESTALE if a path no longer holds what was seen there.
	 */
	WRITE_AS_EDIT,
};

/*
 * Writes the changes, which are sorted by path. Each file appears whole, and it can be repeated
 * after any interruption. A folder that is to go stays if it holds anything else.
 */
MUST_CHECK int changes_write(const struct changes *changes, const struct change_target *v, size_t n,
			     enum write_style style, struct error *err);
