#include "seccomp/rules.h"

#include <stdlib.h>

#include "base/alloc.h"

static bool overlap(const struct match *a, const struct match *b)
{
	for (int i = 0; i < MATCH_ARGS; i++)
		if ((a->value[i] ^ b->value[i]) & a->mask[i] & b->mask[i])
			return false;
	return true;
}

bool match_is_everything(const struct match *match)
{
	for (size_t arg = 0; arg < MATCH_ARGS; arg++)
		if (match->mask[arg])
			return false;
	return true;
}

void matches_add(struct matches *set, const struct match *match)
{
	ARRAY_PUSH(set->v, set->n, *match);
}

/* Halves `rest` at each bit that only the hole fixes, keeping the half that misses the hole. */
static void add_remainder(struct matches *out, struct match rest, const struct match *hole)
{
	for (int i = 0; i < MATCH_ARGS; i++) {
		uint64_t open = hole->mask[i] & ~rest.mask[i];

		for (uint64_t bit = UINT64_C(1) << 63; bit; bit >>= 1) {
			if (!(open & bit))
				continue;
			rest.mask[i] |= bit;
			rest.value[i] |= ~hole->value[i] & bit;
			matches_add(out, &rest);
			rest.value[i] ^= bit;
		}
	}
}

void matches_subtract(struct matches *set, const struct match *hole)
{
	struct matches left = { 0 };

	for (size_t i = 0; i < set->n; i++) {
		if (overlap(&set->v[i], hole))
			add_remainder(&left, set->v[i], hole);
		else
			matches_add(&left, &set->v[i]);
	}
	matches_free(set);
	*set = left;
}

void matches_intersect(const struct matches *set, const struct match *limit, struct matches *out)
{
	for (size_t i = 0; i < set->n; i++) {
		struct match both = set->v[i];

		if (!overlap(&both, limit))
			continue;
		for (int arg = 0; arg < MATCH_ARGS; arg++) {
			both.mask[arg] |= limit->mask[arg];
			both.value[arg] |= limit->value[arg];
		}
		matches_add(out, &both);
	}
}

void matches_free(struct matches *set)
{
	free(set->v);
	*set = (struct matches){ 0 };
}
