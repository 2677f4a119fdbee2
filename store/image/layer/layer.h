/*
 * A layer is a list of changes to a root. The list is in memory, and only the contents of regular
 * files are on disk, under numbers. So no name that an archive chose reaches the file system until
 * all of an image's layers have been put together and checked.
 */
#pragma once

#include <stdio.h>
#include <sys/stat.h>

#include "base/progress.h"
#include "base/strv.h"
#include "base/tree_entry.h"
#include "store/digest.h"
#include "store/image/owners.h"

#define LAYER_ENTRIES_MAX (4U << 20)
#define LAYER_LIST_MAX (1U << 30) /* bytes of memory, for the entries of all layers */

/* These letters are stored. */
enum layer_kind {
	LAYER_FILE = 'f',
	LAYER_FOLDER = 'd', /* a folder that is there keeps what it holds */
	LAYER_SYMLINK = 'l',
	LAYER_HARD_LINK = 'h',
	LAYER_FIFO = 'p',
	LAYER_DEVICE = 'c',   /* takes the name, but is never written */
	LAYER_WHITEOUT = 'w', /* removes what earlier layers have at the path */
	LAYER_OPAQUE = 'o',   /* removes what earlier layers have in the folder */
	LAYER_NEEDED_FOLDER =
		'n', /* like mkdir -p: a folder, or a symlink to one, stays as it is */
};

struct layer_entry {
	char *path;
	/* A symlink's text, or the path that a hard link shares a file with. For a file, it is the
	 * path in the layer's `root` that has the content, or NULL if `files` has it. */
	char *target;
	const char *placed; /* its first path in the image that is being written */
	struct timespec mtime;
	uint64_t size;
	uint32_t uid, gid;
	uint16_t mode; /* permissions, with the setuid, setgid and sticky bits */
	uint8_t kind;
	bool keeps_owner; /* it takes the owner of the entry that it replaces, if there is one */
	uint8_t caps_len, caps[OWNER_CAPS_MAX];
	uint8_t digest[ENTRY_DIGEST_SIZE]; /* of a file's content */
};

/* Whose the contents are. That decides whether an image gets them by rename, link or copy. */
enum layer_source { LAYER_NEW, LAYER_STORED, LAYER_FOREIGN };

struct layer {
	struct layer_entry *v;
	size_t n, list_size;
	int files; /* a folder, with the content of v[N] under the name N */
	int root;  /* a stored image's root, or -1 */
	enum layer_source source;
	char digest[DIGEST_SIZE]; /* of the tar stream that it was read from, or "" */
	bool reusable;		  /* it is exactly the image layer with that digest */
};
#define LAYER_INIT                                                                                 \
	{                                                                                          \
		.files = -1, .root = -1                                                            \
	}

/*
 * Appends an entry, with copies of its strings. The path may have "." and extra slashes, but no
 * "..". Symlinks above its last name are followed, inside the image. `content` is a regular file
 * to copy for a LAYER_FILE, and otherwise -1.
 */
MUST_CHECK int layer_add(struct layer *layer, const struct layer_entry *entry, int content,
			 struct error *err);

struct layer_scan {
	const char *prefix;	 /* where the folder's contents go in the image; NULL for the top */
	const struct strv *omit; /* paths from the folder's top; may be NULL */
	bool overlay;		 /* it is an overlay's upper layer, with whiteouts */
	bool one_user;		 /* its owners mean nothing: sets keeps_owner, or else 0:0 */
	bool unlock;		 /* nothing writes to it, so our closed files may be opened */
	struct progress *progress; /* may be NULL */
	bool exact_ids;		   /* the caller's own files do not become root's */
};

/* Appends a copy of all that a folder holds. What is the caller's becomes root's. */
MUST_CHECK int layer_add_folder(struct layer *layer, int folder, const struct layer_scan *how,
				struct error *err);

/* An entry's owner may be assigned to. Its mode is changed by this. */
MUST_CHECK int layer_set_mode(struct layer *layer, size_t index, mode_t mode, struct error *err);

void layer_free(struct layer *layer);
#define AUTO_LAYER __attribute__((cleanup(layer_free)))

/* The rest is for store/image/ itself. */

#define LAYER_NUMBER(n) layer_number((char[24]){ 0 }, (n))
const char *layer_number(char out[static 24], size_t n);

/* Appends an entry with no content yet. */
MUST_CHECK int layer_append(struct layer *layer, const struct layer_entry *entry,
			    struct error *err);

/* Opens the content of the last entry to be written, and then hashes it and sets its mode and time.
 */
MUST_CHECK int layer_create_content(struct layer *layer, struct error *err);
MUST_CHECK int layer_finish_content(struct layer *layer, int fd, struct error *err);

/* Lists a stored image's root, for an image that has no stored list. It reads every file. */
MUST_CHECK int layer_list_root(struct layer *layer, const struct owners *owners, struct error *err);

/* An entry's type and mode, as the image means it and as it is on disk. */
mode_t layer_true_mode(const struct layer_entry *entry);
mode_t layer_disk_mode(const struct layer_entry *entry);

/* list.c: the stored form of the list. */
void layer_list_start(FILE *out);
void layer_list_add(FILE *out, const struct layer_entry *entry);
MUST_CHECK int layer_list_parse(struct layer *layer, const void *bytes, size_t len,
				struct error *err);
