/* Undoes a Content-Encoding of gzip, deflate or zstd, a bounded piece at a time. Pure. */
#pragma once

#include <stdbool.h>

#include "base/cursor.h"

struct decompressor;

/* NULL for any other @encoding. */
struct decompressor *decompress_new(const char *encoding);
void decompress_add(struct decompressor *d, const void *data, size_t len);

/* Whether decompress_next() has work left. */
bool decompress_busy(const struct decompressor *d);

/* The next piece, perhaps empty, borrowed until the next call. False if the data is damaged. */
MUST_CHECK bool decompress_next(struct decompressor *d, struct cursor *piece);

/* Whether the data may end here. */
bool decompress_complete(const struct decompressor *d);

/* Takes NULL. */
void decompress_free(struct decompressor *d);
