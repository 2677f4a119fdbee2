/*
 * Whether one service allows a request that another refuses. Each `allow` must be proved harmless,
 * in both readings of a path. Where the proof fails, a request that shows why is looked for; if
 * there is none, the difference stands all the same, as "possibly".
 */
#include <string.h>

#include "base/alloc.h"
#include "policy/compare/findings.h"
#include "policy/compare/pattern.h"
#include "policy/compare/route_set.h"

#define DEPTHS_TRIED 5

/* What `wide` allows, for one method, and `narrow` may not. */
struct search {
	const struct service_pair *pair;
	const struct service_routes *wide, *narrow;
	const char *method;
	bool *live_allow,
		*new_deny; /* by position: wide's that count, and narrow's that wide lacks */
};

static void note(const struct search *s, const char *wide_rule, const char *narrow_rule,
		 const char *doubt, const char *path)
{
	AUTO_FREE char *witness = xasprintf("%s%s %s%s", doubt, s->method, s->pair->host, path);

	service_pair_note(s->pair, wide_rule, narrow_rule, witness);
}

static bool try_path(const struct search *s, const struct route *allow, const struct buf *text)
{
	AUTO_URL_PATH struct url_path path = { 0 };
	const char *candidate = text->len ? text->data : "/";
	struct verdict v;

	if (url_path_parse(&path, candidate, strlen(candidate)) ||
	    !service_routes_decide(s->wide, s->method, &path).allow)
		return false;
	v = service_routes_decide(s->narrow, s->method, &path);
	if (!v.allow)
		note(s, allow->text, v.rule, "", path.sent.data);
	return !v.allow;
}

static void report_uncovered(const struct search *s, const struct route *allow)
{
	for (unsigned i = 1; i <= DEPTHS_TRIED; i++) {
		AUTO_BUF struct buf path = { 0 };

		pattern_example(allow->strict, i % DEPTHS_TRIED, &path);
		if (try_path(s, allow, &path))
			return;
	}
	note(s, allow->text, RULE_DEFAULT, "possibly ", allow->strict);
}

static void check_deny(const struct search *s, const struct route *allow, const struct route *deny)
{
	AUTO_BUF struct buf strict = { 0 }, loose = { 0 };
	bool meets;

	meets = pattern_overlaps(allow->strict, deny->strict, &strict);
	meets |= pattern_overlaps(allow->loose, deny->loose, &loose);
	if (!meets)
		return;
	/* Another `deny` may refuse the same example, and must not stand in for this one. */
	AUTO_URL_PATH struct url_path path = { 0 };
	const char *example = strict.len ? strict.data : loose.len ? loose.data : "/";
	bool shown = !url_path_parse(&path, example, strlen(example)) &&
		     service_routes_decide(s->wide, s->method, &path).allow &&
		     !service_routes_decide(s->narrow, s->method, &path).allow;

	note(s, allow->text, deny->text, shown ? "" : "possibly ",
	     shown ? path.sent.data : deny->strict);
}

/* A model guard passes a route unchecked only if an `allow` names it with no wildcard. */
static void check_named_in_full(const struct search *s, const struct route *allow)
{
	if (service_is_model(s->narrow->service) && !strchr(allow->strict, '*') &&
	    !route_set_names(&s->narrow->allow, allow, s->method))
		note(s, allow->text, RULE_DEFAULT, "possibly ", allow->strict);
}

/* One rule of a pair that may overlap; the index supplies the other. */
struct meeting {
	const struct search *s;
	const struct route *allow, *deny;
};

/* Accepts no rule, so that it sees them all. */
static bool meet(size_t position, void *arg)
{
	const struct meeting *m = arg;
	const struct search *s = m->s;

	if (m->allow && s->new_deny[position])
		check_deny(s, m->allow, &s->narrow->deny.routes.v[position]);
	else if (m->deny && s->live_allow[position])
		check_deny(s, &s->wide->allow.routes.v[position], m->deny);
	return false;
}

static bool has_star(const struct route *route)
{
	return strchr(route->strict, '*') != NULL;
}

static void meet_candidates(const struct route_set *set, const struct route *plain,
			    struct meeting m)
{
	(void)pattern_index_any(&set->strict, plain->strict, meet, &m);
	(void)pattern_index_any(&set->loose, plain->loose, meet, &m);
}

/* A rule with no star overlaps only the patterns that match it. Two with stars must be tried. */
static void search_denies(const struct search *s)
{
	const struct routes *allows = &s->wide->allow.routes, *denies = &s->narrow->deny.routes;
	AUTO_FREE const struct route **starred = NULL;
	size_t n_starred = 0;

	for (size_t i = 0; i < denies->n; i++) {
		const struct route *deny = &denies->v[i];

		s->new_deny[i] = route_covers(deny, s->method, true) &&
				 !route_set_contains(&s->wide->deny, deny, s->method);
		if (s->new_deny[i] && has_star(deny))
			ARRAY_PUSH(starred, n_starred, deny);
		else if (s->new_deny[i])
			meet_candidates(&s->wide->allow, deny, (struct meeting){ s, .deny = deny });
	}
	for (size_t i = 0; n_starred && i < allows->n; i++) {
		const struct route *allow = &allows->v[i];

		if (s->live_allow[i] && !has_star(allow))
			meet_candidates(&s->narrow->deny, allow,
					(struct meeting){ s, .allow = allow });
		for (size_t j = 0; s->live_allow[i] && has_star(allow) && j < n_starred; j++)
			if (pattern_may_overlap(allow->strict, starred[j]->strict) ||
			    pattern_may_overlap(allow->loose, starred[j]->loose))
				check_deny(s, allow, starred[j]);
	}
}

static void search_method(const struct search *s)
{
	for (size_t i = 0; i < s->wide->allow.routes.n; i++) {
		const struct route *allow = &s->wide->allow.routes.v[i];

		s->live_allow[i] = route_covers(allow, s->method, false) &&
				   !route_set_contains(&s->wide->deny, allow, s->method);
		if (!s->live_allow[i])
			continue;
		if (route_set_contains(&s->narrow->allow, allow, s->method))
			check_named_in_full(s, allow);
		else
			report_uncovered(s, allow);
	}
	search_denies(s);
}

static void add_methods(struct strv *methods, const struct routes *routes)
{
	for (size_t i = 0; i < routes->n; i++)
		if (routes->v[i].method && !strv_contains(methods, routes->v[i].method))
			strv_push(methods, routes->v[i].method);
}

void compare_routes(const struct service_pair *pair)
{
	/* No rule can name the last, so it stands for all the methods that none does. */
	static const char *const usual[] = { "GET", "POST", "HEAD", METHOD_WEBSOCKET, "QUERY" };
	AUTO_SERVICE_ROUTES struct service_routes wide = { 0 }, narrow = { 0 };
	AUTO_FREE bool *live_allow = xcalloc(pair->wide->allow.n + 1, sizeof(bool));
	AUTO_FREE bool *new_deny = xcalloc(pair->narrow->deny.n + 1, sizeof(bool));
	struct search s = { pair, &wide, &narrow, NULL, live_allow, new_deny };
	AUTO_STRV struct strv methods = { 0 };

	service_routes_open(&wide, pair->wide);
	service_routes_open(&narrow, pair->narrow);
	for (size_t i = 0; i < ARRAY_LEN(usual) - 1; i++)
		strv_push(&methods, usual[i]);
	add_methods(&methods, &pair->wide->allow);
	add_methods(&methods, &pair->wide->deny);
	add_methods(&methods, &pair->narrow->allow);
	add_methods(&methods, &pair->narrow->deny);
	strv_push(&methods, usual[ARRAY_LEN(usual) - 1]);
	for (size_t i = 0; i < methods.n; i++) {
		s.method = methods.v[i];
		search_method(&s);
	}
}
