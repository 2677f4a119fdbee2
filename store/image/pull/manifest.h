/* From a tag or a digest to one image's configuration and layers, each checked by its digest. */
#pragma once

#include "store/digest.h"
#include "store/image/oci.h"
#include "store/image/pull/fetcher.h"

struct remote_image {
	char manifest[DIGEST_SIZE]; /* of the document that the reference names */
	struct buf config_text;
	json_t *config;
	json_t *layers;	 /* their descriptors, each with a valid digest and size */
	json_t *digests; /* in `config`: those of the unpacked layers */
};

MUST_CHECK int manifest_resolve(struct remote_image *image, int channel,
				const struct reference *reference, const struct platform *platform,
				struct error *err);
void remote_image_free(struct remote_image *image);
#define AUTO_REMOTE_IMAGE __attribute__((cleanup(remote_image_free)))

/* The error for a download whose digest is `actual`, unless that is `expected`. */
MUST_CHECK int manifest_check_digest(const char *actual, const char *expected, struct error *err);
