/* Finds the known name that is nearest to a misspelt one. */
#pragma once

#include <stddef.h>

/* Starts as { .word = ... }. */
struct suggestion {
	const char *word;
	const char *best; /* one of the names offered, or NULL */
	size_t distance;  /* in single-letter edits, ignoring case */
};

void suggest_offer(struct suggestion *s, const char *name);
