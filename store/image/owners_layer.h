/*
 * On disk, an image is all the caller's, and so the agent's. With many users a second layer lies
 * over it, with a copy of each entry that must have another owner, mode or capabilities. It is made
 * once for each image and id map, in STATE/owners, where only the caller can reach it.
 */
#pragma once

#include "base/error.h"
#include "base/idmap.h"
#include "store/snapshot.h"

/* Gives the layer's path, to be freed, and returns a descriptor that keeps it from being swept. */
MUST_CHECK int owners_layer_get(char **path, const char *state, const struct snapshot *image,
				const struct idmap *map, struct error *err);

/* Frees the layers that no run uses, and whose images are not in this store. */
MUST_CHECK int owners_layer_sweep(const char *state, struct error *err);

/* Frees the layers of one image, unless a run uses them. */
MUST_CHECK int owners_layer_drop(const char *state, const char *digest, struct error *err);
