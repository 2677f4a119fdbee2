/*
 * Whether one service allows a request that another refuses. Each `allow` must be proved harmless,
 * in both readings of a path. Where the proof fails, a request that shows why is looked for; if
 * there is none, the difference stands all the same, as "possibly".
 */
#include <string.h>

#include "base/alloc.h"
#include "policy/compare/findings.h"
#include "policy/compare/pattern.h"

#define DEPTHS_TRIED 5

/* What `wide` allows, for one method, and `narrow` may not. */
struct search {
	const struct service_pair *pair;
	const struct service *wide, *narrow;
	const char *method;
};

static const struct route everything = { NULL, "/**", "/**", RULE_DEFAULT };

/* A guarded service with no `allow` leaves every route to its guard. */
static struct routes allowed_by(const struct service *service)
{
	if (service->kind != SERVICE_HTTP && service->allow.n == 0)
		return (struct routes){ (struct route *)&everything, 1 };
	return service->allow;
}

static bool any_contains(const struct routes *routes, const struct route *inner, const char *method,
			 bool denies)
{
	for (const struct route *r = routes->v; r && r < routes->v + routes->n; r++)
		if (route_covers(r, method, denies) && pattern_contains(r->strict, inner->strict) &&
		    pattern_contains(r->loose, inner->loose))
			return true;
	return false;
}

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
	    !decide_request(s->wide, s->method, &path).allow)
		return false;
	v = decide_request(s->narrow, s->method, &path);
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

	if (!route_covers(deny, s->method, true) ||
	    any_contains(&s->wide->deny, deny, s->method, true))
		return;
	meets = pattern_overlaps(allow->strict, deny->strict, &strict);
	meets |= pattern_overlaps(allow->loose, deny->loose, &loose);
	if (!meets)
		return;
	/* Another `deny` may refuse the same example, and must not stand in for this one. */
	AUTO_URL_PATH struct url_path path = { 0 };
	const char *example = strict.len ? strict.data : loose.len ? loose.data : "/";
	bool shown = !url_path_parse(&path, example, strlen(example)) &&
		     decide_request(s->wide, s->method, &path).allow &&
		     !decide_request(s->narrow, s->method, &path).allow;

	note(s, allow->text, deny->text, shown ? "" : "possibly ",
	     shown ? path.sent.data : deny->strict);
}

/* A model guard passes a route unchecked only if an `allow` names it with no wildcard. */
static void check_named_in_full(const struct search *s, const struct route *allow)
{
	if (!service_is_model(s->narrow) || strchr(allow->strict, '*'))
		return;
	for (size_t i = 0; i < s->narrow->allow.n; i++) {
		const struct route *r = &s->narrow->allow.v[i];

		if (route_covers(r, s->method, false) && strcmp(r->strict, allow->strict) == 0)
			return;
	}
	note(s, allow->text, RULE_DEFAULT, "possibly ", allow->strict);
}

static void search_method(const struct search *s)
{
	const struct routes wide = allowed_by(s->wide), narrow = allowed_by(s->narrow);

	for (size_t i = 0; i < wide.n; i++) {
		const struct route *allow = &wide.v[i];

		if (!route_covers(allow, s->method, false) ||
		    any_contains(&s->wide->deny, allow, s->method, true))
			continue;
		if (!any_contains(&narrow, allow, s->method, false))
			report_uncovered(s, allow);
		else
			check_named_in_full(s, allow);
		for (size_t j = 0; j < s->narrow->deny.n; j++)
			check_deny(s, allow, &s->narrow->deny.v[j]);
	}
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
	struct search s = { .pair = pair, .wide = pair->wide, .narrow = pair->narrow };
	AUTO_STRV struct strv methods = { 0 };

	for (size_t i = 0; i < ARRAY_LEN(usual) - 1; i++)
		strv_push(&methods, usual[i]);
	add_methods(&methods, &s.wide->allow);
	add_methods(&methods, &s.wide->deny);
	add_methods(&methods, &s.narrow->allow);
	add_methods(&methods, &s.narrow->deny);
	strv_push(&methods, usual[ARRAY_LEN(usual) - 1]);
	for (size_t i = 0; i < methods.n; i++) {
		s.method = methods.v[i];
		search_method(&s);
	}
}
