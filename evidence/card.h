/* A policy as it is published next to a score: all that decides reach, and nothing of the host. */
#pragma once

#include "policy/policy.h"

struct card_row {
	const char *heading; /* on the first row of each group, else NULL */
	const char *label;
	struct strv values; /* literal text from the policy */
	const char *remark; /* our own words, or NULL */
};

struct card {
	struct card_row *v;
	size_t n;
	struct strv texts; /* holds what the rows point to */
};

/* A harness chooses each sandbox's root, files and limits, so for one only the egress is true. */
enum card_scope { CARD_WHOLE, CARD_EGRESS };

struct card card_of(const struct policy *p, enum card_scope scope);
void card_free(struct card *card);
#define AUTO_CARD __attribute__((cleanup(card_free)))

/* To be freed. */
char *card_markdown(const struct policy *p, enum card_scope scope);
