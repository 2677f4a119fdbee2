/* Relations between two of the patterns that route_pattern_matches() takes. */
#pragma once

#include <stdbool.h>

#include "base/buf.h"

/* True only if `outer` matches every path that `inner` does. Two odd spellings may get false. */
bool pattern_contains(const char *outer, const char *inner);

/* False only if no path matches both. Else `example`, unless NULL, gets one that should. */
bool pattern_overlaps(const char *a, const char *b, struct buf *example);

/* A quick first test, by the text before the first star and after the last. */
bool pattern_may_overlap(const char *a, const char *b);

/* Appends a path that matches, with `depth` segments for each "**". */
void pattern_example(const char *pattern, unsigned depth, struct buf *out);
