#include "overlay/git/ignore.h"

#include <fnmatch.h>
#include <limits.h>
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

struct ignore_rule {
	char *pattern;
	char last; /* what a match must end with, or 0 if that is open */
	bool negated, folders_only, anchored;
};

static size_t trimmed_length(const char *line, size_t len)
{
	len -= len && line[len - 1] == '\r';
	while (len && line[len - 1] == ' ' && (len == 1 || line[len - 2] != '\\'))
		len--;
	return len;
}

static void add_rule(struct git_ignore *rules, const char *line, size_t len)
{
	struct ignore_rule rule = { .negated = *line == '!' };

	line += rule.negated;
	len -= rule.negated;
	rule.folders_only = len && line[len - 1] == '/';
	len -= rule.folders_only;
	rule.anchored = memchr(line, '/', len);
	if (len && *line == '/') {
		line++;
		len--;
	}
	if (!len || len >= PATH_MAX)
		return;
	if (!strchr("*?]", line[len - 1]))
		rule.last = line[len - 1];
	/* A final "**" needs one name at least. */
	rule.pattern = xasprintf("%.*s%s", (int)len, line,
				 len > 2 && !memcmp(line + len - 3, "/**", 3) ? "/*" : "");
	ARRAY_PUSH(rules->v, rules->n, rule);
}

void git_ignore_add(struct git_ignore *rules, const char *text)
{
	for (const char *line = text_after(text, BYTE_ORDER_MARK) ?: text; *line;) {
		const size_t len = strcspn(line, "\n"), kept = trimmed_length(line, len);

		if (kept && *line != '#')
			add_rule(rules, line, kept);
		line += len + (line[len] == '\n');
	}
}

static const char *next_name(const char *path)
{
	const char *end = strchrnul(path, '/');

	return end + (*end == '/');
}

static bool first_names_match(const char *pattern, const char *path)
{
	AUTO_FREE char *glob = xstrndup(pattern, strcspn(pattern, "/"));
	AUTO_FREE char *name = xstrndup(path, strcspn(path, "/"));

	return fnmatch(glob, name, 0) == 0;
}

/* Only the last "**" is ever tried again, so no pattern takes exponential time. */
static bool path_matches(const char *pattern, const char *path)
{
	const char *after_stars = NULL, *skipped_to = NULL;

	while (*path) {
		if (text_after(pattern, "**/")) {
			after_stars = pattern = next_name(pattern);
			skipped_to = path;
		} else if (*pattern && first_names_match(pattern, path)) {
			pattern = next_name(pattern);
			path = next_name(path);
		} else if (after_stars) {
			pattern = after_stars;
			path = skipped_to = next_name(skipped_to);
		} else {
			return false;
		}
	}
	return !*pattern;
}

bool git_ignore_matches(const struct git_ignore *rules, const char *path, bool folder)
{
	const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
	const char last = path[strlen(path) - 1];

	for (; rules; rules = rules->above) {
		for (size_t i = rules->n; i-- > 0;) {
			const struct ignore_rule *rule = &rules->v[i];

			if ((rule->last && rule->last != last) || (rule->folders_only && !folder))
				continue;
			if (rule->anchored ? path_matches(rule->pattern, path + rules->base) :
					     fnmatch(rule->pattern, name, 0) == 0)
				return !rule->negated;
		}
	}
	return false;
}

void git_ignore_free(struct git_ignore *rules)
{
	for (size_t i = 0; i < rules->n; i++)
		free(rules->v[i].pattern);
	free(rules->v);
}
