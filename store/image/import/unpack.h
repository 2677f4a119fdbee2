/* Reading a tar stream, which may be compressed, into a layer. */
#pragma once

#include <archive.h>
#include <archive_entry.h>

#include "store/image/layer/layer.h"

struct unpack_options {
	const char *prefix; /* where its entries go in the image; NULL for the top */
	/* If set, it is an image's layer and must have this digest, once it is uncompressed. A
	 * layer may be empty, and its entry .wh.NAME removes NAME. */
	const char *digest;
	char *raw_digest; /* if set, gets the digest of all that `fd` has, also on -EBADMSG */
	struct progress *progress; /* may be NULL */
};

/* Appends the archive's entries, and sets layer->digest to that of its uncompressed bytes. */
MUST_CHECK int unpack_layer(struct layer *layer, int fd, const struct unpack_options *options,
			    struct error *err);

/* Writes an archive's files into an empty folder, with no owner, device or setuid bit. */
MUST_CHECK int unpack_into(int dir, int fd, struct progress *progress, struct error *err);

/* Another reader with these filters sees the entries that unpack_layer() will. */
void unpack_allow_filters(struct archive *archive);

/* Sets the message from libarchive's. */
int unpack_fail(struct archive *archive, struct error *err);
