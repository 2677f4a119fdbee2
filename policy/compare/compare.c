#include "policy/compare/compare.h"

#include <string.h>

#include "base/alloc.h"
#include "policy/compare/findings.h"

/* An egress key without a row makes any two policies that use it either identical or "both". */
static const struct {
	const char *section, *key;
	enum treatment treatment;
} known_keys[] = {
	{ "network", "tripwire", BY_MEANING },	 { "network", "deny", BY_MEANING },
	{ "network", "map", BY_MEANING },	 { "network", "allow", BY_MEANING },
	{ "network", "private", BY_MEANING },	 { "network", "widen", GRANTS },
	{ "service", "host", BY_MEANING },	 { "service", "kind", BY_MEANING },
	{ "service", "allow", BY_MEANING },	 { "service", "deny", BY_MEANING },
	{ "service", "upstream", BY_MEANING },	 { "service", "client_auth", GRANTS },
	{ "service", "hosted", GRANTS },	 { "service", "admit", GRANTS },
	{ "service", "on_violation", GRANTS },	 { "service", "models", MODELS },
	{ "service", "tokens", BUDGET },	 { "service", "tool", MCP_RULES },
	{ "service", "resource", MCP_RULES },	 { "service", "prompt", MCP_RULES },
	{ "service", "method", MCP_RULES },	 { "network", "publish", GRANTS },
	{ "service", "repository", GIT_LIMITS }, { "service", "push", GIT_LIMITS },
	{ "service", "graphql", GIT_LIMITS },
};

enum treatment comparer_treatment(const struct section *section, const struct key *key)
{
	for (size_t i = 0; i < ARRAY_LEN(known_keys); i++)
		if (strcmp(known_keys[i].section, section->name) == 0 &&
		    strcmp(known_keys[i].key, key->name) == 0)
			return known_keys[i].treatment;
	return UNKNOWN;
}

void comparer_items(const struct key *key, const void *base, struct strv *out)
{
	(key->type->canonical ?: key->type->format)(key, (const char *)base + key->offset, out);
}

/* Adds a line "SECTION.KEY = ITEM" for each item that is hashed and treated so. */
static void list_items(const struct policy *p, enum treatment treatment, struct strv *out)
{
	for (struct part part = { 0 }; part_next(p, &part);) {
		for (const struct key *key = part.section->keys; key->name; key++) {
			AUTO_STRV struct strv items = { 0 };

			/* What a service grants depends on its hosts: see compare_services(). */
			if (!(key->flags & KEY_EGRESS) || (part.name && treatment == GRANTS) ||
			    comparer_treatment(part.section, key) != treatment)
				continue;
			comparer_items(key, part.base, &items);
			for (size_t i = 0; i < items.n; i++)
				strv_take(out, xasprintf("%s.%s = %s", part.section->name,
							 key->name, items.v[i]));
		}
	}
}

static void compare_grants(struct comparer *c)
{
	AUTO_STRV struct strv first = { 0 }, second = { 0 };

	list_items(c->policy[0], GRANTS, &first);
	list_items(c->policy[1], GRANTS, &second);
	for (size_t i = 0; i < first.n; i++)
		if (!strv_contains(&second, first.v[i]))
			comparer_note(c, RELATION_NARROWER, first.v[i], RULE_DEFAULT, first.v[i]);
	for (size_t i = 0; i < second.n; i++)
		if (!strv_contains(&first, second.v[i]))
			comparer_note(c, RELATION_WIDER, RULE_DEFAULT, second.v[i], second.v[i]);
}

/* Even where both policies agree on such a key, it may change what their other keys mean. */
static void compare_unknown(struct comparer *c)
{
	char first[POLICY_HASH_MAX], second[POLICY_HASH_MAX];
	AUTO_STRV struct strv items = { 0 };
	AUTO_FREE char *first_text = NULL, *second_text = NULL, *witness = NULL;

	list_items(c->policy[0], UNKNOWN, &items);
	list_items(c->policy[1], UNKNOWN, &items);
	if (items.n == 0)
		return;
	first_text = policy_format(c->policy[0]);
	second_text = policy_format(c->policy[1]);
	if (strcmp(first_text, second_text) == 0)
		return;
	policy_egress_hash(c->policy[0], first);
	policy_egress_hash(c->policy[1], second);
	witness = xasprintf("the effect of \"%s\" cannot be compared", items.v[0]);
	comparer_note(c, RELATION_BOTH, first, second, witness);
}

static int by_rules(const struct difference *a, const struct difference *b)
{
	return (int)b->relation - (int)a->relation  ?:
		       strcmp(a->second, b->second) ?:
						      strcmp(a->first, b->first);
}

static int by_rules_then_order(const void *left, const void *right)
{
	const struct finding *a = left, *b = right;

	return by_rules(&a->difference, &b->difference) ?: (a->order > b->order ? 1 : -1);
}

void comparer_note(struct comparer *c, enum relation relation, const char *first,
		   const char *second, const char *witness)
{
	struct finding f = { .order = c->n_findings };

	if (relation == RELATION_SAME)
		return;
	f.difference =
		(struct difference){ relation, xstrdup(first), xstrdup(second), xstrdup(witness) };
	ARRAY_PUSH(c->findings, c->n_findings, f);
}

static void difference_clear(struct difference *d)
{
	free(d->first);
	free(d->second);
	free(d->witness);
}

struct comparison policy_compare(const struct policy *first, const struct policy *second,
				 const struct compare_options *options)
{
	struct comparer c = { .policy = { first, second } };
	struct comparison result = { 0 };

	if (options)
		c.options = *options;
	compare_network(&c);
	compare_grants(&c);
	compare_unknown(&c);

	if (c.n_findings)
		qsort(c.findings, c.n_findings, sizeof(*c.findings), by_rules_then_order);
	for (size_t i = 0; i < c.n_findings; i++) {
		struct difference *d = &c.findings[i].difference;

		if (result.n && by_rules(&result.v[result.n - 1], d) == 0) {
			difference_clear(d);
			continue;
		}
		result.relation |= d->relation;
		ARRAY_PUSH(result.v, result.n, *d);
	}
	free(c.findings);
	free(c.compared);
	return result;
}

void comparison_free(struct comparison *c)
{
	for (size_t i = 0; i < c->n; i++)
		difference_clear(&c->v[i]);
	free(c->v);
	*c = (struct comparison){ 0 };
}

const char *relation_name(enum relation relation)
{
	static const char *const names[] = { "same", "narrower", "wider", "both" };

	return names[relation];
}
