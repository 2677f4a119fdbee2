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

/*
 * Stores each image of a `docker save` archive under the references that it has there, or else its
 * one image as `unnamed`. Appends a {reference, name, digest} for each to `loaded`.
 */
MUST_CHECK int image_load(const char *state, int archive, const char *unnamed, json_t *loaded,
			  struct error *err);

/* Writes such an archive. Each image has one layer in it. `names` lack "image:". */
MUST_CHECK int image_save(const char *state, char *const *names, int out, struct error *err);
