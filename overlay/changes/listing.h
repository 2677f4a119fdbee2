/*
 * The files beside a run's layers that list paths. Each starts with the line "agentrun KIND 1".
 * A record is a fixed number of words, each followed by a space, then a path and a NUL.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/buf.h"
#include "base/error.h"

#define LISTING_MAX ((size_t)1 << 30)

void listing_start(struct buf *text, const char *kind);

/* Makes the file appear whole, or not at all. */
MUST_CHECK int listing_save(int dir, const char *name, const struct buf *text, struct error *err);

/* The same, and it is on disk when this returns. */
MUST_CHECK int listing_save_synced(int dir, const char *name, const struct buf *text,
				   struct error *err);

struct listing {
	struct buf text;
	size_t at;
};

MUST_CHECK int listing_load(struct listing *listing, int dir, const char *name, const char *kind,
			    struct error *err);

/* The same for a file that may still be growing: a last record that is not whole is left out. */
MUST_CHECK int listing_load_growing(struct listing *listing, int dir, const char *kind);
void listing_free(struct listing *listing);
#define AUTO_LISTING __attribute__((cleanup(listing_free)))

/* The next record, which lasts as long as the listing; NULL at the end. */
char *listing_next(struct listing *listing);

/* Appends a record of `n` numbers and a path. */
void listing_add(struct buf *text, const uint64_t *numbers, size_t n, const char *path);

/* Takes `n` decimal words off the front of a record. */
MUST_CHECK bool listing_numbers(char **record, uint64_t *numbers, size_t n);
