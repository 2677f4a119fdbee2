#include "policy/parse/expand.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/buf.h"

#define CWD "${cwd}"
#define ENV "${env:"

static int add_place(struct buf *out, const char *place, const char *what, struct error *err)
{
	if (!place || !*place)
		return fail(err, ENOENT, "%.80s is not set", what);
	buf_add_str(out, place);
	return 0;
}

/* Expands the "${...}" at `*at`, and moves past it. */
static int add_variable(struct buf *out, const struct policy *p, const char **at, struct error *err)
{
	const char *start = *at, *end = strchr(start, '}');
	AUTO_FREE char *name = NULL;

	if (!end)
		return fail(err, EINVAL, "\"${\" lacks its \"}\"");
	*at = end + 1;
	if (strncasecmp(start, CWD, strlen(CWD)) == 0)
		return add_place(out, p->cwd, "the working directory", err);
	if (strncmp(start, ENV, strlen(ENV)) != 0)
		return fail(err, EINVAL, "unknown %.*s; there are ${cwd}, ${env:NAME} and ~",
			    (int)(*at - start), start);
	start += strlen(ENV);
	name = xstrndup(start, (size_t)(end - start));
	return add_place(out, getenv(name), name, err);
}

/* The length of the spelling of HOME that `text` starts with, or 0. */
static size_t home_len(const char *text)
{
	static const char *const spellings[] = { "~", "$HOME", "${HOME}" };
	size_t len = strcspn(text, "/");

	for (size_t i = 0; i < ARRAY_LEN(spellings); i++)
		if (strlen(spellings[i]) == len && strncmp(text, spellings[i], len) == 0)
			return len;
	return 0;
}

static int add_path(struct buf *out, const struct policy *p, const char *text, enum path_kind kind,
		    struct error *err)
{
	const char *c = text + home_len(text);
	int r = 0;

	if (c > text)
		r = add_place(out, kind == PATH_INSIDE ? p->home_inside : p->home, "HOME", err);
	else if (*c == '~' || (*c == '$' && c[1] != '{'))
		return fail(err, EINVAL,
			    "cannot expand \"%.80s\"; there are ~/, ${cwd} and ${env:NAME}, "
			    "and ./ before a name that really starts so",
			    text);
	while (*c && r == 0) {
		if (c[0] == '$' && c[1] == '{')
			r = add_variable(out, p, &c, err);
		else
			buf_add(out, c++, 1);
	}
	return r;
}

/* Drops "." and empty parts, and resolves "..". False if a relative path climbs out. */
static bool clean(char *path)
{
	char *start = path + (*path == '/'), *out = start;

	for (const char *part = start; *part; part += strspn(part, "/")) {
		size_t len = strcspn(part, "/");

		if (len == 2 && strncmp(part, "..", 2) == 0) {
			if (out == path)
				return false;
			out = memrchr(start, '/', (size_t)(out - start)) ?: start;
		} else if (len > 1 || (len == 1 && *part != '.')) {
			if (out > start)
				*out++ = '/';
			out = (char *)memmove(out, part, len) + len;
		}
		part += len;
	}
	*out = '\0';
	return true;
}

int expand_path(const struct source *source, const char *text, enum path_kind kind, char **out,
		struct error *err)
{
	AUTO_BUF struct buf expanded = { 0 };
	AUTO_FREE char *path = NULL;
	int r = 0;

	if (!*text)
		return fail(err, EINVAL, "a path is missing");
	if (source->resolved)
		buf_add_str(&expanded, text);
	else
		r = add_path(&expanded, source->policy, text, kind, err);
	if (r < 0)
		return r;
	path = buf_take(&expanded);
	if (*path != '/' && kind != PATH_AS_WRITTEN) {
		AUTO_FREE char *relative = take_ptr(path);

		if (!source->dir)
			return fail(err, EINVAL, "\"%.80s\" is relative to no known directory",
				    text);
		path = xasprintf("%s/%s", source->dir, relative);
	}
	if (!clean(path) || !*path)
		return fail(err, EINVAL, "\"%.80s\" is not below the workspace", text);
	if (strlen(path) >= PATH_MAX)
		return fail(err, ENAMETOOLONG, "a path is longer than %d bytes", PATH_MAX - 1);
	*out = take_ptr(path);
	return 0;
}

int expand_text(const struct source *source, const char *text, char **out, struct error *err)
{
	const struct policy *p = source->policy;
	AUTO_BUF struct buf expanded = { 0 };
	int r = 0;

	if (source->resolved || source->literal || !*text) {
		*out = xstrdup(text);
		return 0;
	}
	if (strncmp(text, "~/", 2) == 0) {
		r = add_place(&expanded, p->home_inside, "HOME", err);
		text++;
	}
	while (*text && r == 0) {
		if (strncmp(text, CWD, strlen(CWD)) == 0)
			r = add_variable(&expanded, p, &text, err);
		else
			buf_add(&expanded, text++, 1);
	}
	if (r == 0)
		*out = buf_take(&expanded);
	return r;
}
