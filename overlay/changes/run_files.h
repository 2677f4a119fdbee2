/* A run's files, as commands and the launch come by them and get rid of them. */
#pragma once

#include "evidence/runs.h"
#include "overlay/changes/changes.h"

/* The changes of what the user calls RUN; `inside` as for layers_open(). `id` may be NULL. */
MUST_CHECK int run_changes_open(struct changes *changes, const char *what, const char *inside,
				char id[RUN_ID_LEN + 1], struct error *err);

/*
 * The same for the workspace of an open run, once no other apply is at work on it. Until the run is
 * closed, nothing can remove or apply it.
 */
MUST_CHECK int run_changes_lock(struct changes *changes, const struct run *run, struct error *err);

/* The workspace's changes that an apply has not taken, for --from. It waits for one at work. */
MUST_CHECK int run_changes_unapplied(struct changes *changes, const char *what,
				     char id[RUN_ID_LEN + 1], struct error *err);

/* Removes a run that is not live, or our own. It vanishes at once; a crash leaves it to gc.
 * -EBUSY while it is being applied. */
MUST_CHECK int run_remove(const struct state *state, const struct run *run, struct error *err);

/* Drops what a crashed run's supervisor would have. Returns how many layers had any. */
MUST_CHECK int run_tidy(const struct run *run, struct error *err);

/* Finishes the removals that were interrupted, and adds their number to *freed. */
MUST_CHECK int run_empty_trash(const struct state *state, size_t *freed, struct error *err);
