/*
 * Lists of network rules. A finished list is sorted by host, so that matching is one binary search
 * for each thing that could match: the name, each of its suffixes, each prefix length in use, "*".
 */
#pragma once

#include "policy/decide/decide.h"
#include "policy/keys/network.h"

#define PORTS_ALL ((struct ports){ 1, UINT16_MAX })

/* Writes out "80 and 443". Returns the number of ranges. */
size_t ports_expand(struct ports ports, struct ports out[static 2]);

bool hosts_same(const struct host *a, const struct host *b);

/* One name or one address, and no pattern. */
bool host_is_one(const struct host *host);
bool host_is_loopback(const struct host *host);

/* A map from loopback takes a socket in the sandbox for each port, and so may have only so many. */
#define LOOPBACK_PORTS_MAX 128
bool rule_listens_on_loopback(const struct rule *map);

void rule_clear(struct rule *r);
void rules_clear(struct rules *rules);

/* Makes a list ready for matching. */
void rules_sort(struct rules *rules);

/* Sorts. Of several rules with the same host, protocol and ports, only the last one stays. */
void rules_finish(struct rules *rules);

/* Whether a finished list has a name or a wildcard. Those sort before addresses. */
static inline bool rules_have_names(const struct rules *rules)
{
	return rules->n && rules->v[0].host.name;
}

/* Finds two rules of a finished list that have the same host, and a port in common. */
bool rules_overlap(const struct rules *rules, const struct rule *pair[static 2]);

/* Calls `accept` on the rules for the host of `t`, most specific first, until it says yes. */
typedef bool rule_filter(const struct rule *r, void *arg);
const struct rule *rules_find(const struct rules *rules, const struct target *t,
			      rule_filter *accept, void *arg);

/* The most specific rule for the host, protocol and port of `t`. */
const struct rule *rules_match(const struct rules *rules, const struct target *t);
/* The most specific rule for the host of `t`, whatever its ports. */
const struct rule *rules_match_host(const struct rules *rules, const struct target *t);
