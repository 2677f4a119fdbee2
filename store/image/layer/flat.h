/* What a stack of layers comes to: each entry of the root, once. */
#pragma once

#include "store/image/layer/layer.h"

struct flat_entry {
	char *path;
	struct layer_entry *entry; /* two paths have the same one if they are hard links */
	const struct layer *layer;
	bool owns_path; /* otherwise it is the entry's own */
};

/* Sorted by path. No symlink lies on the way to any entry. */
struct flat {
	struct flat_entry *v;
	size_t n;
};

/* flatten.c: touches no file. It sets `placed` in each entry of the layers that is in the root. */
MUST_CHECK int flat_build(struct flat *flat, struct layer *const *layers, size_t n_layers,
			  struct error *err);
void flat_free(struct flat *flat);
#define AUTO_FLAT __attribute__((cleanup(flat_free)))

/* Whether this is a later name of a file. */
static inline bool flat_is_link(const struct flat_entry *at)
{
	return at->entry->kind != LAYER_FOLDER && at->entry->placed != at->path;
}

/* write.c: makes the root in the folder `top`. `unshare_data` is as in struct image_draft. */
MUST_CHECK int flat_write(const struct flat *flat, int top, bool unshare_data, struct error *err);

/* Moves, links or copies the content of a layer's file to a new name. Returns a negative errno. */
MUST_CHECK int flat_place_file(const struct layer *layer, const struct layer_entry *entry, int dir,
			       const char *name);
