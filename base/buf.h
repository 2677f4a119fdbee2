/* A growing byte string. It starts as { 0 }; once `data` is set, a NUL follows the last byte. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/cleanup.h"

struct buf {
	char *data;
	size_t len, size;
};

/* Room for `more` bytes at the end. Fill some of it, then call buf_commit(). */
char *buf_reserve(struct buf *buf, size_t more);
void buf_commit(struct buf *buf, size_t added);

void buf_add(struct buf *buf, const void *bytes, size_t len);
void buf_add_str(struct buf *buf, const char *text);
void buf_add_char(struct buf *buf, char c);
void buf_add_number(struct buf *buf, uint64_t number); /* in decimal */
void buf_printf(struct buf *buf, const char *format, ...) PRINTF_LIKE(2, 3);

/* Keeps the first `len` bytes, and the memory. */
void buf_truncate(struct buf *buf, size_t len);

/* The contents, borrowed; never NULL. */
const char *buf_str(const struct buf *buf);

/* The contents, to be freed; never NULL. The buffer is empty again. */
MUST_CHECK char *buf_take(struct buf *buf);

void buf_free(struct buf *buf);
#define AUTO_BUF __attribute__((cleanup(buf_free)))
