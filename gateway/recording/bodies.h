/*
 * The file of bodies. Several arrive at once, so each is a list of extents in it. A body is
 * described as {"sha256", "extents": [offset, length, ...]}, and equal ones share their extents.
 */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#include "base/buf.h"
#include "base/sha256.h"

/* Starts as { 0 }. A failure to write ends the run. */
struct body_writer {
	struct sha256 hash;
	struct buf pending;
	json_t *extents;
};

void body_write(struct body_writer *w, const char *data, size_t len);

/* Frees the writer, and returns a new description; NULL for an empty body. */
json_t *body_finish(struct body_writer *w);

/* Set `fd`, and `body` to a description of any shape or NULL; zero the rest. */
struct body_reader {
	int fd;
	const json_t *body;
	size_t extent;
	uint64_t done; /* of that extent */
};

/* Adds up to @max bytes to @out. Returns how many: 0 at the end, -1 if the recording is damaged. */
ssize_t body_read(struct body_reader *r, size_t max, struct buf *out);

/* Adds the body to @out, and returns whether that was all of it and at most @max bytes. */
bool body_read_all(int fd, const json_t *body, size_t max, struct buf *out);
