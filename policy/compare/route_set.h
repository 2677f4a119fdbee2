/* A service's rules on requests, indexed so that no question has to go through them all. */
#pragma once

#include "policy/compare/pattern_index.h"
#include "policy/decide/decide.h"

struct route_set {
	struct routes routes; /* borrowed */
	bool denies;
	struct pattern_index strict, loose;
};

struct service_routes {
	const struct service *service;
	struct route_set allow, deny; /* a guard with no `allow` has one that covers everything */
};

void service_routes_open(struct service_routes *s, const struct service *service);
void service_routes_close(struct service_routes *s);
#define AUTO_SERVICE_ROUTES __attribute__((cleanup(service_routes_close)))

/* As decide_request(). */
struct verdict service_routes_decide(const struct service_routes *s, const char *method,
				     const struct url_path *path);

/* Whether one rule for `method` matches all that `inner` does; and whether one is spelled as it. */
bool route_set_contains(const struct route_set *set, const struct route *inner, const char *method);
bool route_set_names(const struct route_set *set, const struct route *inner, const char *method);
