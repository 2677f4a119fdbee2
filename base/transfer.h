/*
 * A file or a tree as a stream, for copying into and out of a sandbox. The same code runs on both
 * sides, and the receiver trusts nothing in the stream. It never exits: the library uses it.
 */
#pragma once

#include "base/error.h"

/* The mtime of each symlink that a copy makes, by which a later copy tells it from the user's. */
#define TRANSFER_LINK_TIME 86400

/* `source` is followed if it is a link. `out` must block. */
MUST_CHECK int transfer_pack(int out, const char *source, struct error *err);

/*
 * Stores what transfer_pack() made of `source`, which here only gives the name to use if
 * `destination` is a directory. No link below `destination` is followed.
 */
MUST_CHECK int transfer_unpack(int in, const char *source, const char *destination,
			       struct error *err);

/* All that is left of `in`; `name` is for messages. */
MUST_CHECK int transfer_copy(int in, int out, const char *name, struct error *err);

/* The plain contents of one regular file. Writing makes missing parents. */
MUST_CHECK int transfer_read(const char *path, int out, struct error *err);
MUST_CHECK int transfer_write(int in, const char *path, struct error *err);
