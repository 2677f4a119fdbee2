#include "policy/compare/route_set.h"

#include <string.h>
#include <sys/param.h>

#include "policy/compare/findings.h"
#include "policy/compare/pattern.h"

static const struct route everything = { NULL, "/**", "/**", RULE_DEFAULT };

static void set_open(struct route_set *set, struct routes routes, bool denies)
{
	*set = (struct route_set){ .routes = routes, .denies = denies };
	for (size_t i = 0; i < routes.n; i++) {
		pattern_index_add(&set->strict, routes.v[i].strict);
		pattern_index_add(&set->loose, routes.v[i].loose);
	}
	pattern_index_finish(&set->strict);
	pattern_index_finish(&set->loose);
}

void service_routes_open(struct service_routes *s, const struct service *service)
{
	bool left_to_guard = service->kind != SERVICE_HTTP && service->allow.n == 0;

	s->service = service;
	set_open(&s->allow,
		 left_to_guard ? (struct routes){ (struct route *)&everything, 1 } : service->allow,
		 false);
	set_open(&s->deny, service->deny, true);
}

void service_routes_close(struct service_routes *s)
{
	pattern_index_free(&s->allow.strict);
	pattern_index_free(&s->allow.loose);
	pattern_index_free(&s->deny.strict);
	pattern_index_free(&s->deny.loose);
}

struct query {
	const struct route_set *set;
	const char *method;
	const struct route *inner;
	const struct url_path *path;
};

static bool takes_path(size_t position, void *arg)
{
	const struct query *q = arg;
	const struct routes one = { &q->set->routes.v[position], 1 };

	return (q->set->denies ? routes_find_deny : routes_find_allow)(&one, q->method, q->path);
}

/* Leaves the first rule that takes the request; if none does, any one stands for them all. */
static void narrow_down(struct routes *routes, const struct route_set *set, const char *method,
			const struct url_path *path)
{
	struct query q = { set, method, .path = path };
	size_t strict = pattern_index_first(&set->strict, path->strict.data, takes_path, &q);
	size_t loose = pattern_index_first(&set->loose, path->loose.data, takes_path, &q);

	if (MIN(strict, loose) < routes->n)
		routes->v += MIN(strict, loose);
	routes->n = MIN(routes->n, 1);
}

struct verdict service_routes_decide(const struct service_routes *s, const char *method,
				     const struct url_path *path)
{
	struct service few = *s->service;
	struct verdict v;

	narrow_down(&few.allow, &s->allow, method, path);
	narrow_down(&few.deny, &s->deny, method, path);
	v = decide_request(&few, method, path);
	v.service = s->service;
	return v;
}

static bool contains(size_t position, void *arg)
{
	const struct query *q = arg;
	const struct route *r = &q->set->routes.v[position];

	return route_covers(r, q->method, q->set->denies) &&
	       pattern_contains(r->strict, q->inner->strict) &&
	       pattern_contains(r->loose, q->inner->loose);
}

static bool is_spelled_alike(size_t position, void *arg)
{
	const struct query *q = arg;
	const struct route *r = &q->set->routes.v[position];

	return route_covers(r, q->method, q->set->denies) &&
	       strcmp(r->strict, q->inner->strict) == 0;
}

bool route_set_contains(const struct route_set *set, const struct route *inner, const char *method)
{
	struct query q = { set, method, .inner = inner };

	return pattern_index_any(&set->strict, inner->strict, contains, &q) != PATTERN_NONE;
}

bool route_set_names(const struct route_set *set, const struct route *inner, const char *method)
{
	struct query q = { set, method, .inner = inner };

	return pattern_index_any(&set->strict, inner->strict, is_spelled_alike, &q) != PATTERN_NONE;
}
