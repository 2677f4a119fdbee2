/*
 * What apply has written of a run to one folder. It is stored before the first write and again
 * after the last. By it, apply knows that it was interrupted, no file is merged twice, and --from
 * leaves out what the host has taken.
 */
#pragma once

#include "overlay/changes/changes.h"

struct journal_entry {
	enum { JOURNAL_NONE, JOURNAL_STARTED, JOURNAL_DONE } state;
	/* Of a merge: marks of the host's file before and after it, else 0. */
	uint64_t before, after;
};

struct journal {
	char *name;
	struct journal_entry *v; /* one for each change */
	bool interrupted;
};

/* `elsewhere` is the folder, or NULL for the run's own workspace. A missing journal is empty. */
MUST_CHECK int journal_load(struct journal *journal, const struct changes *changes,
			    const char *elsewhere, struct error *err);

/* It is on disk when this returns. */
MUST_CHECK int journal_save(const struct journal *journal, const struct changes *changes,
			    struct error *err);

void journal_free(struct journal *journal);
#define AUTO_JOURNAL __attribute__((cleanup(journal_free)))
