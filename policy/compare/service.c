/* Two services that take the same connection. Each check runs twice, once in each direction. */
#include <string.h>

#include "base/alloc.h"
#include "base/buf.h"
#include "base/text.h"
#include "policy/compare/findings.h"
#include "policy/compare/pattern.h"
#include "policy/compare/pattern_index.h"

void service_pair_note(const struct service_pair *pair, const char *wide_rule,
		       const char *narrow_rule, const char *witness)
{
	AUTO_FREE char *wide = xasprintf("[service %s] %s", pair->wide->name, wide_rule);
	AUTO_FREE char *narrow = xasprintf("[service %s] %s", pair->narrow->name, narrow_rule);

	if (pair->relation == RELATION_WIDER)
		comparer_note(pair->c, RELATION_WIDER, narrow, wide, witness);
	else
		comparer_note(pair->c, RELATION_NARROWER, wide, narrow, witness);
}

static void note_rule(const struct service_pair *pair, const char *wide_rule,
		      const char *narrow_rule, const char *what)
{
	AUTO_FREE char *witness = xasprintf("%s at %s", what, pair->host);

	service_pair_note(pair, wide_rule, narrow_rule, witness);
}

static const void *field_of(const struct service *service, const struct key *key)
{
	return (const char *)service + key->offset;
}

static void check_grants(const struct service_pair *pair, const struct key *key)
{
	AUTO_STRV struct strv wide = { 0 }, narrow = { 0 };

	comparer_items(key, pair->wide, &wide);
	comparer_items(key, pair->narrow, &narrow);
	strv_sort_unique(&narrow);
	for (size_t i = 0; i < wide.n; i++) {
		AUTO_FREE char *rule = xasprintf("%s = %s", key->name, wide.v[i]);
		AUTO_FREE char *what = xasprintf("a request that needs \"%s\"", rule);

		if (!strv_sorted_contains(&narrow, wide.v[i]))
			note_rule(pair, rule, RULE_DEFAULT, what);
	}
}

struct model_query {
	const struct strv *patterns;
	const char *name;
};

/* A star in the inner pattern is taken as text, which only a star in the outer can match. */
static bool lists_model(size_t position, void *arg)
{
	const struct model_query *q = arg;

	return text_glob(q->patterns->v[position], q->name);
}

static void check_patterns(const struct service_pair *pair, const struct key *key, const char *use)
{
	AUTO_STRV struct strv wide = { 0 }, narrow = { 0 };
	AUTO_PATTERN_INDEX struct pattern_index index = { 0 };

	comparer_items(key, pair->wide, &wide);
	comparer_items(key, pair->narrow, &narrow);
	for (size_t i = 0; i < narrow.n; i++)
		pattern_index_add(&index, narrow.v[i]);
	pattern_index_finish(&index);
	if (wide.n == 0)
		strv_push(&wide, "*");
	for (size_t i = 0; narrow.n && i < wide.n; i++) {
		AUTO_FREE char *rule = xasprintf("%s = %s", key->name, wide.v[i]);
		AUTO_FREE char *what = xasprintf("%s %s", use, wide.v[i]);
		struct model_query q = { &narrow, wide.v[i] };

		if (pattern_index_any(&index, q.name, lists_model, &q) == PATTERN_NONE)
			note_rule(pair, rule, RULE_DEFAULT, what);
	}
}

static char *describe_budget(const struct key *key, uint64_t budget)
{
	return budget ? xasprintf("%s = %llu", key->name, (unsigned long long)budget) :
			xstrdup(RULE_DEFAULT);
}

static void check_budget(const struct service_pair *pair, const struct key *key)
{
	uint64_t wide = *(const uint64_t *)field_of(pair->wide, key);
	uint64_t narrow = *(const uint64_t *)field_of(pair->narrow, key);
	AUTO_FREE char *wide_rule = describe_budget(key, wide);
	AUTO_FREE char *narrow_rule = describe_budget(key, narrow);

	if (narrow && (!wide || wide > narrow))
		note_rule(pair, wide_rule, narrow_rule, "a call past the smaller budget");
}

/* Follows the cases of mcp_pattern_matches(). Escapes and URI syntax are left unproved. */
static bool mcp_pattern_contains(const char *outer, const char *inner)
{
	AUTO_FREE char *a = xasprintf("/%s", outer), *b = xasprintf("/%s", inner);

	if (strcmp(outer, "*") == 0 || strcmp(outer, inner) == 0)
		return true;
	if (!strchr(inner, '*'))
		return mcp_pattern_matches(outer, inner);
	if (strcmp(inner, "*") == 0 || !strchr(outer, '/') != !strchr(inner, '/'))
		return false;
	if (!strchr(outer, '/'))
		return text_glob(outer, inner);
	return !strpbrk(outer, "%\\?#") && !strpbrk(inner, "%\\?#") &&
	       !strstr(outer, "://") == !strstr(inner, "://") && pattern_contains(a, b);
}

static bool implies(const struct mcp_rule *rule, const struct mcp_condition *wanted)
{
	for (size_t i = 0; i < rule->n_conditions; i++)
		if (strcmp(rule->conditions[i].argument, wanted->argument) == 0 &&
		    mcp_pattern_contains(wanted->pattern, rule->conditions[i].pattern))
			return true;
	return false;
}

static bool mcp_rule_contains(const struct mcp_rule *outer, const struct mcp_rule *inner)
{
	for (size_t i = 0; i < outer->n_conditions; i++)
		if (!implies(inner, &outer->conditions[i]))
			return false;
	return mcp_pattern_contains(outer->pattern, inner->pattern);
}

/* All of a rule's patterns as one, so that many rules for one tool are filed by their conditions.
 */
static char *joined_patterns(const struct mcp_rule *rule)
{
	struct buf text = { 0 };

	buf_add_str(&text, rule->pattern);
	for (size_t i = 0; i < rule->n_conditions; i++)
		buf_printf(&text, "*%s*%s", rule->conditions[i].argument,
			   rule->conditions[i].pattern);
	return buf_take(&text);
}

struct mcp_query {
	const struct mcp_rules *rules;
	const struct mcp_rule *inner;
};

static bool contains_rule(size_t position, void *arg)
{
	const struct mcp_query *q = arg;

	return mcp_rule_contains(&q->rules->v[position], q->inner);
}

static bool matches_name(size_t position, void *arg)
{
	const struct mcp_query *q = arg;

	return mcp_pattern_matches(q->rules->v[position].pattern, q->inner->pattern);
}

static void check_mcp(const struct service_pair *pair, const struct key *key)
{
	const struct mcp_rules *wide = field_of(pair->wide, key);
	const struct mcp_rules *narrow = field_of(pair->narrow, key);
	AUTO_PATTERN_INDEX struct pattern_index whole = { 0 }, names = { 0 };

	for (size_t i = 0; i < narrow->n; i++) {
		AUTO_FREE char *joined = joined_patterns(&narrow->v[i]);

		pattern_index_add(&whole, joined);
		pattern_index_add(&names, narrow->v[i].pattern);
	}
	pattern_index_finish(&whole);
	pattern_index_finish(&names);
	for (size_t i = 0; i < wide->n; i++) {
		const struct mcp_rule *rule = &wide->v[i];
		struct mcp_query q = { narrow, rule };
		AUTO_FREE char *joined = joined_patterns(rule), *what = NULL;
		size_t near;

		if (pattern_index_any(&whole, joined, contains_rule, &q) != PATTERN_NONE ||
		    pattern_index_any(&whole, rule->pattern, contains_rule, &q) != PATTERN_NONE)
			continue;
		near = pattern_index_first(&names, rule->pattern, matches_name, &q);
		what = xasprintf("the %s %s", key->name, strchr(rule->text, '=') + 2);
		note_rule(pair, rule->text, near < narrow->n ? narrow->v[near].text : RULE_DEFAULT,
			  what);
	}
}

/* Whether a POST that `allow` admits may be for the endpoint `word`. */
static bool may_post(const struct service *service, const char *word)
{
	for (size_t i = 0; i < service->allow.n; i++) {
		const struct route *route = &service->allow.v[i];
		const char *last = strrchr(route->loose, '/');

		if ((route_covers(route, "POST", false) ||
		     route_covers(route, METHOD_WEBSOCKET, false)) &&
		    (strstr(route->loose, word) || strchr(last, '*') || !last[1]))
			return true;
	}
	return service->kind != SERVICE_HTTP;
}

/* Leaving a key out allows nothing, where no request could come that it is about. */
static void check_git(const struct service_pair *pair, const struct key *key)
{
	const bool pushes =
		strcmp(key->name, "graphql") != 0 && may_post(pair->wide, "receive-pack");
	const bool queries = strcmp(key->name, "push") != 0 && may_post(pair->wide, "graphql");

	if (pushes || queries)
		check_patterns(pair, key, "a request for");
}

static void check_key(const struct service_pair *pair, const struct key *key)
{
	enum treatment treatment = comparer_treatment(&section_service, key);

	if (treatment == GRANTS)
		check_grants(pair, key);
	else if (treatment == GIT_LIMITS)
		check_git(pair, key);
	/* Between kinds, check_guard() has said all that can be said. */
	if (pair->wide->kind != pair->narrow->kind)
		return;
	if (treatment == MODELS)
		check_patterns(pair, key, "a call of the model");
	else if (treatment == BUDGET)
		check_budget(pair, key);
	else if (treatment == MCP_RULES)
		check_mcp(pair, key);
}

static void check_guard(const struct service_pair *pair)
{
	const struct service *wide = pair->wide, *narrow = pair->narrow;
	AUTO_FREE char *wide_kind = xasprintf("kind = %s", service_kinds[wide->kind]);
	AUTO_FREE char *narrow_kind = xasprintf("kind = %s", service_kinds[narrow->kind]);

	if (narrow->kind == SERVICE_HTTP)
		return;
	if (wide->kind != narrow->kind)
		note_rule(pair, wide_kind, narrow_kind, "a request that the guard would refuse");
	/* An `allow` may open routes that the guard, left to itself, keeps shut. */
	for (size_t i = 0; narrow->allow.n == 0 && i < wide->allow.n; i++) {
		AUTO_FREE char *what =
			xasprintf("possibly %s", strchr(wide->allow.v[i].text, '=') + 2);

		note_rule(pair, wide->allow.v[i].text, RULE_DEFAULT, what);
	}
}

static void check_direction(const struct service_pair *pair)
{
	compare_routes(pair);
	check_guard(pair);
	for (const struct key *key = section_service.keys; key->name; key++)
		check_key(pair, key);
	if (service_has_credential(pair->wide) && !service_has_credential(pair->narrow))
		note_rule(pair, "a credential", "no credential", "a request with a credential");
}

enum relation compare_services(struct comparer *c, const struct service *first,
			       const struct service *second, const char *host)
{
	struct compared done = { first, second, RELATION_SAME };
	size_t before = c->n_findings;

	for (size_t i = 0; i < c->n_compared; i++)
		if (c->compared[i].first == first && c->compared[i].second == second)
			return c->compared[i].relation;
	check_direction(&(struct service_pair){ c, second, first, RELATION_WIDER, host });
	check_direction(&(struct service_pair){ c, first, second, RELATION_NARROWER, host });
	for (size_t i = before; i < c->n_findings; i++)
		done.relation |= c->findings[i].difference.relation;
	ARRAY_PUSH(c->compared, c->n_compared, done);
	return done.relation;
}
