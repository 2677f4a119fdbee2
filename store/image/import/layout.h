/* A folder that describes images: an OCI layout, or an unpacked `docker save` archive. */
#pragma once

#include <jansson.h>

#include "base/error.h"
#include "base/strv.h"
#include "store/digest.h"

struct layout_image {
	struct buf text; /* of `config` */
	json_t *config;
	json_t *digests;    /* in `config`: one for each layer */
	struct strv layers; /* paths in the folder, the lowest first */
};

/* Finds the one image for this machine, or the one that `ref` names. */
MUST_CHECK int layout_choose(int dir, const char *ref, struct layout_image *image,
			     struct error *err);
/* Appends the references that the images have. */
MUST_CHECK int layout_tags(int dir, struct strv *tags, struct error *err);

void layout_image_free(struct layout_image *image);

/* Opens a regular file in the folder. If its name is a digest, checks the content against it. */
int layout_open(int dir, const char *path, struct error *err);
