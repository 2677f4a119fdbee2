/*
 * On disk, every file of an image is the caller's, and none is setuid. What the image really says
 * is in the file IMAGE_OWNERS, beside its root. owners.c has the format.
 */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "base/buf.h"
#include "base/error.h"
#include "store/snapshot.h"

#define IMAGE_OWNERS "owners"
#define OWNER_CAPS_MAX 24 /* bytes; that is revision 3 of security.capability */

struct owner {
	const char *path; /* from the root, with no "." or ".." in it */
	uint32_t uid, gid;
	mode_t mode; /* with the type, and the setuid and setgid bits */
	uint8_t caps_len, caps[OWNER_CAPS_MAX];
};

/*
 * Sorted by strcmp() of the path, so a folder comes before what it holds. An entry that is not
 * listed belongs to 0:0, has no capabilities, and has the mode that it has on disk.
 */
struct owners {
	struct owner *v;
	size_t n;
	struct buf text;
};

/*
 * An image from before there were owners lists none. An image from a bundle may list any path, so
 * open each one with RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS.
 */
MUST_CHECK int owners_load(struct owners *owners, const struct snapshot *image, struct error *err);

/* Fills in the list from owners->text. */
MUST_CHECK int owners_parse(struct owners *owners, struct error *err);

const struct owner *owners_find(const struct owners *owners, const char *path);

/* Appends one entry to the text of a manifest, which starts out empty. */
void owners_format(struct buf *text, const struct owner *owner);

void owners_free(struct owners *owners);
#define AUTO_OWNERS __attribute__((cleanup(owners_free)))
