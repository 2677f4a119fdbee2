/* Brings back what the guard has set aside, on the user's word, also while the run goes on. */
#pragma once

#include <sys/types.h>

#include "base/buf.h"
#include "overlay/changes/layers.h"

/*
 * `path` is as a note has it, or where the note says that it is kept. Of a repository's settings,
 * only those that were taken out come back, and `settings` gets them.
 */
MUST_CHECK int live_trust(const struct layers *layers, const char *run_dir, const char *path,
			  struct buf *settings, struct error *err);

/* Waits a moment for the run's guard, if it has one, to make all that was brought back read-only.
 */
void live_trust_wait(const char *run_dir);

/*
 * Appends all that live_trust() would bring back from `kept`, which the agent can no longer change
 * afterwards. False if that is more than a screen can show.
 */
bool live_trust_show(const struct layers *layers, const char *run_dir, const char *kept,
		     struct buf *text);

/* For the guard: appends the settings that the user has brought back. */
void live_trust_read_settings(int live, struct buf *text);

/* For the guard: whether the user has brought this inode back to this path. It is true once. */
bool live_trust_take(int live, const char *path, ino_t ino);
