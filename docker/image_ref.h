/*
 * The store's images as Docker sees them. An image's id is its snapshot's digest, and its tags are
 * the references that its names were stored under. Each function that reads the store waits.
 */
#pragma once

#include "docker/engine.h"
#include "store/snapshot.h"

/*
 * A new array with one entry for each image: Id, RepoTags, RepoDigests, Size and Stored (a time),
 * and as Names the rows that image_list() has of it, each with its `tag` if it has one.
 */
MUST_CHECK int image_catalog(json_t **catalog, struct error *err);

/*
 * Its entry, by a reference, a name, an id or the start of one. Both are new references, and *row,
 * unless `row` is NULL, is the one of Names that `what` meant: NULL for an id.
 */
MUST_CHECK int image_find(const char *what, json_t **entry, json_t **row, struct error *err);

/* Opens it in this store, so that it can be a sandbox's root. */
MUST_CHECK int image_resolve(const char *what, struct snapshot *image, struct error *err);

/* Joins a request's repository and tag or digest. With no repository it makes a name up. */
MUST_CHECK int image_choose_reference(const char *repository, const char *tag, char **reference,
				      struct error *err);

bool image_is_untagged(const char *name);

/* Takes a name of the store away, even while the image is in use. It frees no files. */
MUST_CHECK int image_drop_name(const char *name, struct error *err);

/* An event, with the name that the client used. */
void image_event(const char *action, const char *id, const char *name);
