/* An image that is being made: a stack of layers, which is stored as one flat tree. */
#pragma once

#include "store/image/image.h"
#include "store/image/layer/layer.h"

#define IMAGE_LAYERS_MAX 1024

struct image_draft {
	const char *state;
	char *path;
	int dir;
	struct layer **layers; /* the lowest first */
	size_t n_layers;
	struct snapshot *pins; /* the images whose files the layers refer to */
	size_t n_pins;
	json_t *base_layers; /* the digests that layers[0] stands for, if it is a whole image */
	/*
	 * Files from stored images are shared as hard links, and gzip, for one, refuses a file with
	 * several links. This copies those outside /usr, /opt, /var and the like.
	 */
	bool unshare_data;
	bool transient; /* only its maker will ever use it, so it need not outlast a crash */
};
#define IMAGE_DRAFT_INIT                                                                           \
	{                                                                                          \
		.dir = -1                                                                          \
	}

MUST_CHECK int image_draft_open(struct image_draft *draft, const char *state, struct error *err);

/* Leaves nothing behind of a draft that was not stored. */
void image_draft_close(struct image_draft *draft);
#define AUTO_IMAGE_DRAFT __attribute__((cleanup(image_draft_close)))

/* Starts from a stored image, which must stay open. Its files are not read, only linked. */
MUST_CHECK int image_draft_add_image(struct image_draft *draft, const struct snapshot *base,
				     struct error *err);

/* Adds an empty layer for the caller to fill. It is the draft's. */
MUST_CHECK int image_draft_add_layer(struct image_draft *draft, struct layer **layer,
				     struct error *err);

/* Fills an empty layer from any stored image that has the layer `digest`. False if none has. */
bool image_draft_reuse(struct image_draft *draft, struct layer *layer, const char *digest);

/*
 * Stores the image, and opens it. `name` is "image:NAME", or NULL for an image that lasts until
 * the next sweep. `config` is an OCI image configuration, whose `rootfs` is filled in here.
 */
MUST_CHECK int image_draft_store(struct image_draft *draft, const char *name, const json_t *config,
				 struct snapshot *image, struct error *err);

/* The same for a configuration that must keep its bytes; NULL for a plain root. */
MUST_CHECK int image_draft_store_exact(struct image_draft *draft, const char *name,
				       const struct buf *config, struct snapshot *image,
				       struct error *err);

/* Stores an image of another store in `state`. With `for_all`, every user can read the copy. */
MUST_CHECK int image_copy(struct snapshot *copy, const char *state, const char *name,
			  const struct snapshot *image, bool for_all, struct error *err);
