/*
 * An image is a snapshot named "image:NAME", whose tree holds IMAGE_INFO and the folder IMAGE_ROOT.
 * So its digest covers its settings as well as its files. image.c has the format.
 */
#pragma once

#include "base/buf.h"
#include "store/snapshot.h"

#define IMAGE_FORMAT 1
#define IMAGE_INFO "image.json"
#define IMAGE_CONFIG "config.json"
#define IMAGE_ROOT "root"

/* "image:" and the name that a registry's image is stored under, to be freed. */
char *image_stored_name(const char *reference);

/*
 * `name` is "image:" and a name, a reference or "sha256:HEX". It is looked for in `state`, and then
 * in $AGENTRUN_IMAGES. *info is a new reference, unless `info` is NULL.
 */
MUST_CHECK int image_open(struct snapshot *snapshot, json_t **info, const char *state,
			  const char *name, struct error *err);

/* Opens the image in `state` that was pulled or imported with exactly this configuration. */
bool image_find_by_config(struct snapshot *image, const char *state, const struct buf *config);

/* Its OCI configuration, as a new reference. For an image that has none, one is made up. */
MUST_CHECK int image_config(const struct snapshot *image, json_t **config, struct error *err);

/* A new array of what snapshot_list() tells, with each image's settings. Names lack "image:". */
MUST_CHECK int image_list(const char *state, json_t **list, struct error *err);

/* One such row, with the whole configuration as `config`. */
MUST_CHECK int image_inspect(const char *state, const char *name, json_t **row, struct error *err);

/* Gives an open image one more name. `reference` is noted as its origin, unless it is NULL. */
MUST_CHECK int image_tag(const char *state, const struct snapshot *image, const char *name,
			 const char *reference, struct error *err);

/* Notes what a name of this image stands for, which image_list() shows. `manifest` may be NULL. */
void image_note_origin(const struct snapshot *image, const char *name, const char *reference,
		       const char *manifest);

/* Frees its files too, unless a run's changes are based on them. -EBUSY while a run uses it. */
MUST_CHECK int image_remove(const char *state, const char *name, struct error *err);

/* Copies an image into the folder, made if need be, for any user's $AGENTRUN_IMAGES. */
MUST_CHECK int image_share(const char *state, const char *name, const char *folder,
			   struct error *err);
