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

struct listing {
	struct buf text;
	size_t at;
};

MUST_CHECK int listing_load(struct listing *listing, int dir, const char *name, const char *kind,
			    struct error *err);
void listing_free(struct listing *listing);
#define AUTO_LISTING __attribute__((cleanup(listing_free)))

/* The next record, which lasts as long as the listing; NULL at the end. */
char *listing_next(struct listing *listing);

/* Takes `n` decimal words off the front of a record. */
MUST_CHECK bool listing_numbers(char **record, uint64_t *numbers, size_t n);
