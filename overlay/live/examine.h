/* Fills in the items of a new inventory, and copies the files that it needs. */
#pragma once

#include "overlay/live/ignored.h"
#include "overlay/live/pack.h"

/* Each thread has its own. */
struct examiner {
	const struct inventory_request *request;
	uint64_t began_ns;
	struct pack_writer writer;
};

struct listed {
	struct ignored *folder;
	const struct item *before; /* in request->previous, or NULL */
	size_t index;		   /* of its item */
	bool regular;		   /* as far as the folder's listing tells */
};

/* `dir` is the folder that holds `path`. The item's mode is 0 if the entry has gone. */
MUST_CHECK int examine(struct examiner *examiner, const struct listed *entry, int dir,
		       const char *path, struct item *item);

/*
 * The same for many, on several cores, with copies of `model`. The items have their `path`, an
 * offset in `paths`. After a failure, *failed is the path to blame.
 */
MUST_CHECK int examine_all(const struct examiner *model, const struct listed *entries, size_t n,
			   struct item *items, const char *paths, const char **failed);
