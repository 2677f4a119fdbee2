/*
 * Finds, among many patterns with "*", the few that might match a text. Each is filed under its
 * whole text and under its rarest run of plain characters, which any match must hold.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/strv.h"

struct pattern_keys {
	struct pattern_key *v; /* sorted by length, text and position */
	size_t n;
};

/* Starts as { 0 }. A pattern is known by its position: the number of those added before it. */
struct pattern_index {
	struct strv patterns;
	struct pattern_keys whole, runs;
	size_t *lengths; /* of the runs, rising */
	size_t n_lengths;
};

void pattern_index_add(struct pattern_index *index, const char *pattern);
void pattern_index_finish(struct pattern_index *index);

void pattern_index_free(struct pattern_index *index);
#define AUTO_PATTERN_INDEX __attribute__((cleanup(pattern_index_free)))

#define PATTERN_NONE SIZE_MAX

/*
 * These offer each candidate to `accept`, perhaps twice, and return the position of one that it
 * took, or PATTERN_NONE. The first takes any; the second takes the earliest.
 */
typedef bool pattern_filter(size_t position, void *arg);
size_t pattern_index_any(const struct pattern_index *index, const char *text,
			 pattern_filter *accept, void *arg);
size_t pattern_index_first(const struct pattern_index *index, const char *text,
			   pattern_filter *accept, void *arg);
