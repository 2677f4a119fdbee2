#include "policy/decide/route.h"

#include <string.h>
#include <strings.h>

#include "base/alloc.h"
#include "base/text.h"
#include "policy/parse/suggest.h"

#define METHOD_SEPARATORS " \t|"

/* clang-format off */
static const char *const methods[] = {
	"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "TRACE", METHOD_WEBSOCKET,
	"PROPFIND", "PROPPATCH", "MKCOL", "COPY", "MOVE", "LOCK", "UNLOCK", "REPORT", "SEARCH",
	"MKACTIVITY", "CHECKOUT", "MERGE", "PURGE", "LINK", "UNLINK", "*",
};
/* clang-format on */

static int add(struct routes *routes, const char *key, const char *word,
	       const struct url_path *pattern, struct error *err)
{
	struct suggestion nearest = { .word = word };

	for (size_t i = 0; i < ARRAY_LEN(methods); i++) {
		const char *method = methods[i];

		suggest_offer(&nearest, method);
		if (strcasecmp(method, word) != 0)
			continue;
		ARRAY_PUSH(routes->v, routes->n,
			   (struct route){
				   .method = *method == '*' ? NULL : xstrdup(method),
				   .strict = xstrdup(pattern->strict.data),
				   .loose = xstrdup(pattern->loose.data),
				   .text = xasprintf("%s = %s %s", key, method, pattern->sent.data),
			   });
		return 0;
	}
	return fail(err, EINVAL, "\"%.80s\" is not a method; did you mean %s?", word, nearest.best);
}

static const char *parse_pattern(const char *text, struct url_path *out)
{
	if (strchr(text, '?'))
		return "a rule covers a path with any query; leave out the \"?\" and what follows";
	if (strpbrk(text, " \t"))
		return "put a comma between two rules, and write a space in a path as %20";
	if (strcasestr(text, "%2a"))
		return "a path cannot hold a literal \"*\"";
	for (const char *stars = text; (stars = strstr(stars, "**")); stars += 2)
		if (stars[-1] != '/' || (stars[2] && stars[2] != '/'))
			return "\"**\" stands for whole segments, as in /a/**/b";
	return url_path_parse(out, text, strlen(text));
}

int routes_add(struct routes *routes, const char *key, const char *text, struct error *err)
{
	const char *slash = strchr(text, '/'), *why;
	AUTO_URL_PATH struct url_path pattern = { 0 };
	AUTO_FREE char *words = NULL;
	char *rest;
	int r = 0;

	if (!slash || (slash > text && !strchr(" \t", slash[-1])))
		return fail(err, EINVAL,
			    "\"%.80s\" is not METHOD /PATH, such as GET /repos/**, "
			    "GET POST /issues or * /**",
			    text);
	why = parse_pattern(slash, &pattern);
	if (why)
		return fail(err, EINVAL, "\"%.80s\": %s", text, why);
	words = slash > text ? xstrndup(text, (size_t)(slash - text)) : xstrdup("*");
	for (char *word = strtok_r(words, METHOD_SEPARATORS, &rest); word && r == 0;
	     word = strtok_r(NULL, METHOD_SEPARATORS, &rest))
		r = add(routes, key, word, &pattern, err);
	return r;
}

void routes_clear(struct routes *routes)
{
	for (size_t i = 0; i < routes->n; i++) {
		free(routes->v[i].method);
		free(routes->v[i].strict);
		free(routes->v[i].loose);
		free(routes->v[i].text);
	}
	free(routes->v);
	*routes = (struct routes){ 0 };
}

static bool ends_segment(char c)
{
	return c == '/' || c == '\0';
}

static bool segment_matches(const char *pattern, const char *text)
{
	if (ends_segment(*text))
		return ends_segment(*pattern);
	return text_glob_n(pattern, strcspn(pattern, "/"), text, strcspn(text, "/"));
}

static bool at_double_star(const char *pattern)
{
	return strncmp(pattern, "/**", 3) == 0 && ends_segment(pattern[3]);
}

static const char *next_segment(const char *slash)
{
	return strchrnul(slash + 1, '/');
}

/* As in text_glob(), only the latest "**" is ever tried again. */
bool route_pattern_matches(const char *pattern, const char *path)
{
	const char *star = NULL, *retry = NULL;

	while (*path) {
		if (at_double_star(pattern)) {
			star = pattern = next_segment(pattern);
			retry = path;
		} else if (*pattern && segment_matches(pattern + 1, path + 1)) {
			pattern = next_segment(pattern);
			path = next_segment(path);
		} else if (star) {
			pattern = star;
			path = retry = next_segment(retry);
		} else {
			return false;
		}
	}
	while (at_double_star(pattern))
		pattern = next_segment(pattern);
	return !*pattern;
}

/* A rule for GET covers HEAD. One that denies GET also covers the GET that opens a WebSocket. */
bool route_covers(const struct route *route, const char *method, bool denies)
{
	bool is_get = route->method && strcmp(route->method, "GET") == 0;

	if (route->method && strcmp(route->method, method) == 0)
		return true;
	if (strcmp(method, METHOD_WEBSOCKET) == 0)
		return denies && (!route->method || is_get);
	return !route->method || (is_get && strcmp(method, "HEAD") == 0);
}

const struct route *routes_find_allow(const struct routes *routes, const char *method,
				      const struct url_path *path)
{
	for (size_t i = 0; i < routes->n; i++) {
		const struct route *r = &routes->v[i];

		if (route_covers(r, method, false) &&
		    route_pattern_matches(r->strict, path->strict.data) &&
		    route_pattern_matches(r->loose, path->loose.data))
			return r;
	}
	return NULL;
}

const struct route *routes_find_deny(const struct routes *routes, const char *method,
				     const struct url_path *path)
{
	for (size_t i = 0; i < routes->n; i++) {
		const struct route *r = &routes->v[i];

		if (route_covers(r, method, true) &&
		    (route_pattern_matches(r->strict, path->strict.data) ||
		     route_pattern_matches(r->loose, path->loose.data)))
			return r;
	}
	return NULL;
}
