/*
 * Writing an archive's entries into a tree. The archive is hostile: every path is resolved with
 * the tree as its root, so no name, symlink or hard link leads out of it.
 */
#pragma once

#include <archive.h>
#include <archive_entry.h>

#include "base/error.h"
#include "base/progress.h"
#include "store/digest.h"

struct unpack {
	int top;
	bool layer;	/* entries named .wh.* remove what earlier layers made */
	int reuse_from; /* a stored tree whose equal files are linked, not written again; or -1 */
	struct progress *progress;
};

/* A tar stream, perhaps compressed. Gives the digest of the uncompressed bytes. */
MUST_CHECK int unpack_tar(const struct unpack *u, int fd, char digest[static DIGEST_SIZE],
			  struct error *err);

/* Another reader with these filters sees the entries that unpack_tar() will. */
void unpack_allow_filters(struct archive *archive);

/* Makes a folder and those above it, and opens it (O_PATH). */
int unpack_folder(int top, const char *path);

/* content.c: makes the regular file `name` in `dir` from the entry at hand, at `path` in the tree.
 */
MUST_CHECK int unpack_content(const struct unpack *u, struct archive *tar,
			      struct archive_entry *entry, const char *path, int dir,
			      const char *name, struct error *err);

/* entries.c: all the entries of an open archive. */
MUST_CHECK int unpack_entries(const struct unpack *u, struct archive *tar, struct error *err);

/* Sets the message from libarchive's. */
int unpack_fail(struct archive *archive, struct error *err);
