/* Undoes a Content-Encoding of gzip, deflate or zstd, a bounded piece at a time. Pure. */
#pragma once

#include <stdbool.h>

#include "base/cursor.h"

struct gunzip;

/* NULL for any other @encoding. */
struct gunzip *gunzip_new(const char *encoding);
void gunzip_add(struct gunzip *g, const void *data, size_t len);

/* Whether gunzip_next() has work left. */
bool gunzip_busy(const struct gunzip *g);

/* The next piece, perhaps empty, borrowed until the next call. False if the data is damaged. */
MUST_CHECK bool gunzip_next(struct gunzip *g, struct cursor *piece);

/* Whether the data may end here. */
bool gunzip_complete(const struct gunzip *g);

/* Takes NULL. */
void gunzip_free(struct gunzip *g);
