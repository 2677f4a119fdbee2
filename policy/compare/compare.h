/*
 * What two finished policies mean, side by side. Only what counts for the egress hash is compared,
 * with token budgets and whether a credential is attached. Where it cannot be shown that the second
 * policy allows nothing new, the answer says "wider".
 */
#pragma once

#include "policy/decide/decide.h"

/* Of the second policy to the first. Test `relation & RELATION_WIDER`. */
enum relation {
	RELATION_SAME = 0,
	RELATION_NARROWER = 1 << 0,
	RELATION_WIDER = 1 << 1,
	RELATION_BOTH = RELATION_NARROWER | RELATION_WIDER,
};

/* All the requests that the first policy settles by one rule, and the second by another. */
struct difference {
	enum relation relation;
	char *first, *second; /* the two rules: "default", "allow = mirror.test" */
	char *witness;	      /* one such request: "mirror.test:80" */
};

struct comparison {
	enum relation relation;
	struct difference *v; /* those that widen come first */
	size_t n;
};

struct compare_options {
	const struct host_addresses *local; /* NULL: a host with no public address */
	bool loopback_alike; /* as in the egress hash, all loopback upstreams are one */
};

/* `options` may be NULL. */
struct comparison policy_compare(const struct policy *first, const struct policy *second,
				 const struct compare_options *options);

void comparison_free(struct comparison *c);
#define AUTO_COMPARISON __attribute__((cleanup(comparison_free)))

/* "same", "narrower", "wider" or "both". */
const char *relation_name(enum relation relation);
