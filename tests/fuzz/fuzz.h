/* What the fuzz targets share. tests/README.md says how they are run. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "base/alloc.h"
#include "base/buf.h"
#include "base/cursor.h"

/* Each target defines this. Its caller is libFuzzer, or replay.c. */
void fuzz(const char *data, size_t len);

/* libFuzzer's name for it. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t len);

_Noreturn void fuzz_fail(const char *file, int line, const char *what, const struct buf *a,
			 const struct buf *b);

#define require(truth) ((truth) ? (void)0 : fuzz_fail(__FILE__, __LINE__, #truth, NULL, NULL))

static inline bool same_bytes(const struct buf *a, const struct buf *b)
{
	return a->len == b->len && memcmp(buf_str(a), buf_str(b), a->len) == 0;
}

/* These show both values when they differ. */
#define require_same(a, b)                                                                         \
	(same_bytes((a), (b)) ? (void)0 : fuzz_fail(__FILE__, __LINE__, #a " is " #b, (a), (b)))
#define TEXT(text) (&(struct buf){ (char *)(text), strlen(text), 0 })
#define require_same_text(a, b) require_same(TEXT(a), TEXT(b))

/* Takes the next line, or the rest, as a string to be freed. */
char *fuzz_line(struct cursor *in);

/* An input as it might arrive. Each piece has memory of its own, so ASan sees a read past it. */
struct pieces {
	struct cursor piece;

	/* Private. */
	struct cursor rest;
	uint32_t random, longest;
	void *memory;
};

/* In one piece, or with `cut` in pieces whose sizes follow from the bytes. */
struct pieces pieces_of(const void *data, size_t len, bool cut);
bool pieces_next(struct pieces *p);
void pieces_free(struct pieces *p);
#define AUTO_PIECES __attribute__((cleanup(pieces_free)))

/* Requires that `transcribe` makes the same of the input, whole or cut; leaves that in `out`. */
typedef void transcriber(struct pieces *in, struct buf *out);
void require_cuts_do_not_matter(transcriber *transcribe, const void *data, size_t len,
				struct buf *out);

struct policy *fuzz_policy(const char *text);

/* Lines of UTF-8 in which nothing acts on a terminal. */
void require_plain_text(const char *text, size_t len);
