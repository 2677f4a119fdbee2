/* An image with a layer that is being added to it, seen as one tree. */
#pragma once

#include "store/image/draft.h"

struct destination {
	struct image_draft draft;
	struct layer *layer;
	int root;	     /* of the image, or -1 if there is none */
	json_t *added;	     /* by path, the index of its latest entry in the layer */
	size_t n_added;	     /* entries that `added` knows of */
	struct strv cleared; /* paths at which the image's own files are gone */
};
#define DESTINATION_INIT                                                                           \
	{                                                                                          \
		.draft = IMAGE_DRAFT_INIT, .root = -1                                              \
	}

/* `image` must stay open. If it is not open, the tree starts out empty. */
MUST_CHECK int destination_open(struct destination *to, const char *state,
				const struct snapshot *image, struct error *err);
void destination_close(struct destination *to);
#define AUTO_DESTINATION __attribute__((cleanup(destination_close)))

/*
 * Follows the symlinks in a path, within the tree; the last one too if `follow`. *real, which is to
 * be freed, has no leading "/". Returns the S_IFMT type of what is there, or 0 if nothing is.
 */
MUST_CHECK int destination_find(struct destination *to, const char *path, bool follow, char **real,
				struct error *err);

/* Like mkdir -p, for a real path. New folders are like `model`. Appends them to `made`, if given.
 */
MUST_CHECK int destination_make_folders(struct destination *to, const char *real,
					const struct layer_entry *model, struct strv *made,
					struct error *err);

/* Removes what the image has at a real path. */
MUST_CHECK int destination_clear(struct destination *to, const char *real, struct error *err);

/* Appends the text of a regular file, if there is one. */
void destination_read(struct destination *to, const char *path, struct buf *text);

struct identity {
	uint32_t uid, gid;
	char *home; /* NULL if /etc/passwd has no such user */
	bool plain; /* /etc/passwd has just these ids for the uid */
};

/*
 * Looks up USER[:GROUP], as names or numbers, in the tree's own tables; "" is root. With no group,
 * a name has its own. So has a number for USER, but for --chown its group is that number.
 */
MUST_CHECK int destination_identify(struct destination *to, const char *text, bool chown,
				    struct identity *who, struct error *err);
