/* The parts of policy_compare(), which share a list of findings. */
#pragma once

#include "policy/compare/compare.h"
#include "policy/keys/key.h"

#define RULE_DEFAULT "default"

struct finding {
	struct difference difference;
	size_t order;
};

struct compared {
	const struct service *first, *second;
	enum relation relation;
};

struct comparer {
	const struct policy *policy[2];
	struct compare_options options;
	struct finding *findings;
	size_t n_findings;
	struct compared *compared;
	size_t n_compared;
};

enum treatment {
	UNKNOWN,
	BY_MEANING, /* the code for networks or routes reads it */
	GRANTS,	    /* each item allows something, whatever the other keys say */
	MODELS,	    /* patterns; with none, anything matches */
	GIT_LIMITS, /* the same, in a service of any kind */
	BUDGET,	    /* a uint64_t; with 0, there is none */
	MCP_RULES,  /* a struct mcp_rules */
};

enum treatment comparer_treatment(const struct section *section, const struct key *key);

/* Adds the key's items as they are hashed. */
void comparer_items(const struct key *key, const void *base, struct strv *out);

/* Copies its arguments. Of findings that differ only in their witness, the first one stays. */
void comparer_note(struct comparer *c, enum relation relation, const char *first,
		   const char *second, const char *witness);

/* The relation of the second to the first, where a greater number allows more. */
static inline enum relation relation_of(uint64_t first, uint64_t second)
{
	if (first == second)
		return RELATION_SAME;
	return second > first ? RELATION_WIDER : RELATION_NARROWER;
}

void compare_network(struct comparer *c);

/* For two services that take the same connection. `host` is for the witnesses. */
enum relation compare_services(struct comparer *c, const struct service *first,
			       const struct service *second, const char *host);

/* One direction of that: what does `wide` allow that `narrow` may not? */
struct service_pair {
	struct comparer *c;
	const struct service *wide, *narrow;
	enum relation relation; /* of any such finding */
	const char *host;
};

void service_pair_note(const struct service_pair *pair, const char *wide_rule,
		       const char *narrow_rule, const char *witness);

void compare_routes(const struct service_pair *pair);
