/*
 * Where stored images are, for the files of store/image/. Beside an image's tree, and so outside
 * its digest and out of a bundle's reach, lies what saves work on later images.
 */
#pragma once

#include "base/buf.h"
#include "store/image/image.h"

#define STORED_ROOT_LIST "root.list" /* the root as one layer */
#define STORED_LAYERS "layers"	     /* DIGEST/list, and the files that a later layer hid */
#define STORED_LAYER_LIST "list"
#define STORED_ORIGINS "origins" /* NAME: the reference that it was pulled as */
#define STORED_FORMER "former"	 /* DIGEST: that of its tree without config and owners */
#define STORED_IDS "ids"	 /* DIGEST: that of its configuration */
#define STORED_FOR_ALL "for-all" /* is there if the modes on disk are not the image's */

/* The real paths of `state` and of the folders in $AGENTRUN_IMAGES that have a store. */
MUST_CHECK int stored_states(const char *state, struct strv *states, struct error *err);

/* Appends the names in a store that `name` may stand for, the best first. */
void stored_names(const char *name, struct strv *names);

/* Whether the image got its name in the store by being pulled or tagged as `reference`. */
bool stored_is_from(const struct snapshot *image, const char *name, const char *reference);

/* What image_note_origin() wrote for that name, or NULL. */
json_t *stored_origin(const struct snapshot *image, const char *name);

/* Opens an image where it lies, even in another user's store. *found gets its name there. */
MUST_CHECK int stored_find(struct snapshot *image, char **found, const char *state,
			   const char *name, struct error *err);

/* Opens any image that has this path beside its tree. */
bool stored_find_with(struct snapshot *image, const char *state, const char *path);

/* The path of something beside the tree, to be freed. */
char *stored_path(const struct snapshot *image, const char *path);

/* Reads a regular file in the tree. */
MUST_CHECK int stored_read(const struct snapshot *image, const char *name, struct buf *text);

bool stored_is_in(const struct snapshot *image, const char *state);
