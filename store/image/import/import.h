/* Making an image. Only agentrun-tools links this folder, and with it libarchive and libcrypto. */
#pragma once

#include "store/image/image.h"

/*
 * `name` is "image:NAME". `source` is an OCI layout, a `docker save` archive or a root, each as a
 * folder or as a tar file; "-" is a tar file on standard input. `ref` chooses among several images
 * in it, and may be NULL. A failure leaves the store as it was.
 */
MUST_CHECK int image_import(struct snapshot *snapshot, const char *state, const char *name,
			    const char *source, const char *ref, struct error *err);
