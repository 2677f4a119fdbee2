/* Paths, route patterns, destinations, addresses and names. An input is up to three lines. */
#include <arpa/inet.h>

#include "base/text.h"
#include "policy/compare/pattern.h"
#include "policy/decide/name.h"
#include "policy/decide/route.h"
#include "policy/parse/dest.h"
#include "tests/fuzz/fuzz.h"

static void require_no_dot_segment(const char *path)
{
	require(*path == '/' && !strstr(path, "/../") && !strstr(path, "/./"));
	require(!text_ends_with(path, "/..") && !text_ends_with(path, "/."));
}

static bool try_path(const char *text, size_t len, struct url_path *path)
{
	AUTO_URL_PATH struct url_path again = { 0 };

	if (url_path_parse(path, text, len))
		return false;
	for (size_t i = 0; i < path->sent.len; i++)
		require(path->sent.data[i] > ' ' && !strchr("\x7f?#\\", path->sent.data[i]));
	require(path->sent.data[1] != '/');
	require_no_dot_segment(path->sent.data);
	require_no_dot_segment(path->strict.data);
	require_no_dot_segment(path->loose.data);
	require(strlen(path->strict.data) == path->strict.len);
	require(strlen(path->loose.data) == path->loose.len);
	if (path->sent.len > URL_PATH_MAX)
		return true;
	require(!url_path_parse(&again, path->sent.data, path->sent.len));
	require_same(&again.sent, &path->sent);
	require_same(&again.strict, &path->strict);
	require_same(&again.loose, &path->loose);
	return true;
}

/* What `policy diff` concludes about two patterns holds for this path. */
static void try_patterns(const char *a, const char *b, const char *path)
{
	AUTO_BUF struct buf example = { 0 };
	bool in_a = route_pattern_matches(a, path), in_b = route_pattern_matches(b, path);

	require(pattern_overlaps(a, b, &example) || !in_a || !in_b);
	require(!pattern_contains(a, b) || in_a || !in_b);
	buf_truncate(&example, 0);
	pattern_example(b, 2, &example);
	if (pattern_contains(a, b) && route_pattern_matches(b, buf_str(&example)))
		require(route_pattern_matches(a, buf_str(&example)));
}

static void try_routes(const struct url_path *path, struct cursor in)
{
	AUTO_FREE char *first = fuzz_line(&in), *second = fuzz_line(&in);
	struct routes routes = { 0 };

	if (routes_add(&routes, "allow", first, NULL) == 0 &&
	    routes_add(&routes, "allow", second, NULL) == 0 && routes.n > 0) {
		require(!routes_find_allow(&routes, "GET", path) ||
			routes_find_deny(&routes, "GET", path));
		try_patterns(routes.v[0].strict, routes.v[routes.n - 1].strict, path->strict.data);
	}
	routes_clear(&routes);
}

static void try_dest(const char *text)
{
	AUTO_FREE char *printed = NULL, *reprinted = NULL;
	struct dest dest = { 0 }, again = { 0 };

	if (dest_parse(text, &dest, NULL) < 0)
		return;
	printed = dest_format(&dest.host, dest.ports);
	require(dest_parse(printed, &again, NULL) == 0);
	reprinted = dest_format(&again.host, again.ports);
	require_same_text(printed, reprinted);
	free(dest.host.name);
	free(again.host.name);
}

static void try_host(const char *text)
{
	char name[NAME_TEXT_MAX], again[NAME_TEXT_MAX], printed[ADDR_TEXT_MAX];
	struct addr addr, reread, v4;
	struct in_addr lenient;

	if (name_normalise(text, strlen(text), name)) {
		require(name_normalise(name, strlen(name), again));
		require_same_text(name, again);
		require(!inet_aton(name, &lenient)); /* no resolver takes it for an address */
	}
	if (addr_parse(text, &addr)) {
		require(addr_parse(addr_format(&addr, printed), &reread));
		require(addr_equal(&addr, &reread));
		require(!addr_embedded_v4(&addr, &v4) || !addr_is_private(&v4) ||
			addr_is_private(&addr));
	}
}

void fuzz(const char *data, size_t len)
{
	struct cursor in = cursor_of(data, len);
	AUTO_FREE char *line = fuzz_line(&in), *origin = dest_of_url(line);
	AUTO_URL_PATH struct url_path path = { 0 };

	if (try_path(data, len, &path) || try_path(line, strlen(line), &path))
		try_routes(&path, in);
	try_dest(line);
	try_dest(origin);
	try_host(line);
}
