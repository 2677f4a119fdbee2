/* The pack that a new inventory adds its copies to. */
#pragma once

#include "overlay/live/inventory.h"

/* Starts as { .packs = ..., .fd = -1 }. */
struct pack_writer {
	int packs, fd;
	uint64_t id, files, size;
	struct buf unwritten;
	struct pack_use
		*retired; /* earlier packs, whose files are to be copied again; to be freed */
	size_t n_retired;
};

/* Retires those of its packs that are mostly unused, and the small ones once they are many. */
void pack_retire(struct pack_writer *writer, const struct inventory *previous);
bool pack_is_retired(const struct pack_writer *writer, uint64_t pack);

/*
 * Copies the file or symlink, and says where in `item`, with the status of the file that it opened.
 * One that is too large or cannot be read is ITEM_UNKEPT.
 */
MUST_CHECK int pack_add(struct pack_writer *writer, int dir, const char *name, uint64_t size_max,
			struct item *item);

/* Writes what is left, and closes the pack. */
MUST_CHECK int pack_finish(struct pack_writer *writer);
