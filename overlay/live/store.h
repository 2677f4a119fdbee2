/*
 * A run keeps the inventories of its start and end in RUN/live/LAYER. The project keeps the newest
 * one, so that the next run copies only what has changed since.
 */
#pragma once

#include "evidence/runs.h"
#include "overlay/live/inventory.h"

struct live_store {
	const struct layer *layer;
	int packs;   /* RUN/live/LAYER */
	int project; /* STATE/projects/NAME/undo, or negative */
};

/* `live` is RUN/live. */
MUST_CHECK int live_store_open(struct live_store *store, const struct state *state, int live,
			       const struct layer *layer, struct error *err);

/* Takes INVENTORY_START or INVENTORY_END. */
MUST_CHECK int live_store_take(const struct live_store *store, const char *name, struct error *err);

/* Syncs that inventory, and only then makes it the project's. A failure costs the next run time. */
void live_store_publish(const struct live_store *store, const char *name);

/* Removes each project's inventory that no run has any more, and adds their number to *freed. */
MUST_CHECK int live_store_sweep(const struct state *state, size_t *freed, struct error *err);
