/* Whole reads and writes. Each returns a negative errno, and also sets errno, on failure. */
#pragma once

#include <stddef.h>
#include <sys/types.h>

#include "base/buf.h"
#include "base/error.h"

MUST_CHECK int write_all(int fd, const void *bytes, size_t len);

/* Appends all that is left of `fd` to `out`; -EFBIG if that is more than `max` bytes. */
MUST_CHECK int read_all(int fd, size_t max, struct buf *out);

/* The same for a path, relative to `dir` (or AT_FDCWD). */
MUST_CHECK int read_file(int dir, const char *path, size_t max, struct buf *out);

/* Writes to a file that exists, such as one in /proc. */
MUST_CHECK int write_existing(int dir, const char *path, const char *text);

/* Makes a file that must not exist yet. */
MUST_CHECK int write_new(int dir, const char *path, mode_t mode, const void *bytes, size_t len);

/* A close-on-exec descriptor, at offset 0, of a file in memory that holds these bytes. */
MUST_CHECK int memory_file(const char *name, const void *bytes, size_t len);

/* Makes a folder and those above it, with mode 0700, where they are missing. */
MUST_CHECK int make_folders(const char *path);

MUST_CHECK int set_nonblocking(int fd);

/* Opens /dev/null on whichever of descriptors 0-2 is closed. Call it before opening any file. */
MUST_CHECK int reserve_standard_fds(struct error *err);
