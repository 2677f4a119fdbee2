/*
 * Sets of argument values.
 *
 * libseccomp leaves the order of overlapping rules undefined, and has no masked "not equal". So a
 * profile's rules are cut into pieces that do not overlap, each a masked equality on each argument.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { MATCH_ARGS = 6 };

/* The calls in which (arg[i] & mask[i]) == value[i] for every i. All zeros matches every call. */
struct match {
	uint64_t mask[MATCH_ARGS];
	uint64_t value[MATCH_ARGS];
	uint32_t action; /* SECCOMP_RET_... */
};

struct matches {
	struct match *v;
	size_t n;
};

bool match_is_everything(const struct match *match);

void matches_add(struct matches *set, const struct match *match);

/* Takes from the set all that `hole` matches. Pieces keep their actions. */
void matches_subtract(struct matches *set, const struct match *hole);

/* Adds to `out` what each member of `set` has in common with `limit`. */
void matches_intersect(const struct matches *set, const struct match *limit, struct matches *out);

void matches_free(struct matches *set);
