/* Finds the route of a model API that a request's path stands for, and the model that it names. */
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "policy/decide/provider.h"

#define NAME_MARKS "-_.:@"

/* Azure, LiteLLM and Bedrock take all that lies between one of these and the route for a model. */
static const char *const model_marks[] = { "/deployments/", "/engines/", "/model/" };

static bool is_name(const char *text, size_t len)
{
	for (size_t i = 0; i < len; i++)
		if (!ascii_is_alnum(text[i]) && !strchr(NAME_MARKS, text[i]))
			return false;
	return len > 0;
}

/* The length of what comes before `pattern` at the end of `path`, or -1. */
static ssize_t prefix_before(const char *pattern, const char *path, char **name)
{
	const char *star = strchr(pattern, '*'), *start = strrchr(path, '/') + 1;
	size_t head = star ? (size_t)(star - pattern) : 0;

	if (!text_ends_with(path, star ? star + 1 : pattern))
		return -1;
	if (!star)
		return (ssize_t)(strlen(path) - strlen(pattern));

	size_t len = strlen(start) - strlen(star + 1);
	if ((size_t)(start - path) < head || memcmp(start - head, pattern, head) != 0 ||
	    !is_name(start, len))
		return -1;
	*name = xstrndup(start, len);
	return start - head - path;
}

/* Bedrock's models may be ARNs, whose "/" is escaped. */
static char *unescape_slashes(const char *text)
{
	struct buf out = { 0 };

	for (const char *rest; *text; text = rest ?: text + 1) {
		rest = text_after_nocase(text, "%2f");
		buf_add_char(&out, (char)(rest ? '/' : *text));
	}
	return buf_take(&out);
}

/* The model at the end of `prefix`, or NULL. One that is a single segment is cut off. */
static char *take_model(char *prefix)
{
	for (char *at = prefix; *at; at = strchrnul(at + 1, '/')) {
		for (size_t i = 0; i < ARRAY_LEN(model_marks); i++) {
			const char *name = text_after_nocase(at, model_marks[i]);

			if (name && !strchr(name, '/'))
				*at = '\0';
			if (name)
				return unescape_slashes(name);
		}
	}
	return NULL;
}

static struct route_match match_route(const struct provider *provider, const char *method,
				      const char *path)
{
	struct route_match match = { .provider = provider };

	for (const struct call_route *r = provider->routes; r->method && !match.route; r++) {
		ssize_t len = strcmp(r->method, method) == 0 ?
				      prefix_before(r->path, path, &match.name) :
				      -1;
		AUTO_FREE char *prefix = len < 0 ? NULL : xstrndup(path, (size_t)len);

		if (prefix && r->grammar && !match.name)
			match.name = take_model(prefix);
		if (!prefix || (r->flags & CALL_NAMES_MODEL && !match.name))
			continue;
		match.route = r;
		for (const char *const *usual = provider->prefixes; *usual; usual++)
			match.usual_prefix |= strcmp(prefix, *usual) == 0;
	}
	return match;
}

/* Under another prefix, a path that merely ends in "/messages" is some other route of the host. */
static bool is_certain(const struct route_match *match, const char *path)
{
	return match->usual_prefix || (match->route && strstr(path, "/publishers/anthropic/"));
}

struct route_match provider_route(const struct provider *provider, const char *method,
				  const char *path)
{
	struct route_match own = match_route(provider, method, path);

	for (const struct provider *const *guest = provider->guests;
	     guest && *guest && !own.usual_prefix; guest++) {
		struct route_match other = match_route(*guest, method, path);

		if (is_certain(&other, path)) {
			free(own.name);
			return other;
		}
		free(other.name);
	}
	return own;
}

bool provider_guards_path(const struct provider *provider, const char *path)
{
	struct route_match match = provider_route(provider, "POST", path);

	free(match.name);
	return match.route != NULL;
}

/* Whether an `allow` without this wildcard admits the request; a wide one may by accident. */
static bool is_allowed_without(const struct service *service, const char *wildcard,
			       const char *method, const struct url_path *path)
{
	for (size_t i = 0; i < service->allow.n; i++) {
		const struct routes one = { &service->allow.v[i], 1 };

		if (!strstr(one.v->strict, wildcard) && routes_find_allow(&one, method, path))
			return true;
	}
	return false;
}

enum route_use provider_route_use(const struct service *service, const struct route_match *match,
				  const char *method, const struct url_path *path)
{
	const bool has_grammar = match->route && match->route->grammar;

	if (has_grammar && (match->usual_prefix || is_allowed_without(service, "**", method, path)))
		return ROUTE_READ;
	if (is_allowed_without(service, "*", method, path))
		return ROUTE_UNCHECKED;
	if (has_grammar)
		return ROUTE_OTHER_PREFIX;
	return match->route && match->usual_prefix ? ROUTE_BODILESS : ROUTE_UNKNOWN;
}
