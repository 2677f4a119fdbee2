/* A service's `allow` and `deny`: rules on a request's method and path. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/error.h"
#include "policy/decide/url_path.h"

/* Stands for the method of a request to open a WebSocket. Only a rule that names it allows one. */
#define METHOD_WEBSOCKET "WEBSOCKET"

struct route {
	char *method;	      /* upper case; NULL for any */
	char *strict, *loose; /* the pattern, in both readings of struct url_path */
	char *text;	      /* normalised, with its key: "allow = GET /user" */
};

struct routes {
	struct route *v;
	size_t n;
};

/* Adds a route for each method of "[METHOD...] PATTERN". `key` is "allow" or "deny". */
MUST_CHECK int routes_add(struct routes *routes, const char *key, const char *text,
			  struct error *err);
void routes_clear(struct routes *routes);

/* Whether a rule of `allow`, or with `denies` of `deny`, is about this method. */
bool route_covers(const struct route *route, const char *method, bool denies);

/* The first rule that holds in both readings of the path; and the first that holds in either. */
const struct route *routes_find_allow(const struct routes *routes, const char *method,
				      const struct url_path *path);
const struct route *routes_find_deny(const struct routes *routes, const char *method,
				     const struct url_path *path);

/*
 * Whether `path` fits `pattern`; both start with "/". A segment "**" stands for any number of
 * segments, and any other "*" for any text within one segment that is not empty.
 */
bool route_pattern_matches(const char *pattern, const char *path);
