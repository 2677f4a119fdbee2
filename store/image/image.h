/*
 * An image is a snapshot named "image:NAME", whose tree holds IMAGE_INFO and the folder IMAGE_ROOT.
 * So its digest covers its settings as well as its files. docs/images.md has the format.
 */
#pragma once

#include "store/snapshot.h"

#define IMAGE_FORMAT 1
#define IMAGE_INFO "image.json"
#define IMAGE_ROOT "root"

/* `name` is "image:NAME" or "image:sha256:HEX". *info is a new reference. */
MUST_CHECK int image_open(struct snapshot *snapshot, json_t **info, const char *state,
			  const char *name, struct error *err);

/* A new array of what snapshot_list() tells, with `id` and `layers`. Names lack the "image:". */
MUST_CHECK int image_list(const char *state, json_t **list, struct error *err);

/* Frees its files too, unless a run's changes are based on them. -EBUSY while a run uses it. */
MUST_CHECK int image_remove(const char *state, const char *name, struct error *err);
