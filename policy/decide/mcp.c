#include "policy/decide/mcp.h"

#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "policy/decide/route.h"

#define KELVIN_SIGN 0x212a /* these two fold to "k" and "s" */
#define LONG_S 0x17f

/* As the most lenient server would read it: escapes undone twice, and "\" for "/". */
static char *loosen(const char *value)
{
	char *text = xstrdup(value);

	for (int pass = 0; pass < 2; pass++) {
		char *out = text;

		for (const char *c = text; *c; c++, out++) {
			int escaped = *c == '%' ? url_escape_at(c, strnlen(c, 3)) : -1;
			int byte = escaped < 0 ? (unsigned char)*c : escaped ?: '\n';

			c += escaped < 0 ? 0 : 2;
			*out = (char)(byte == '\\' ? '/' : byte);
		}
		*out = '\0';
	}
	return text;
}

/* URL parsers drop controls, and some servers drop spaces, parameters or a query from a segment. */
static bool has_dot_segment(const char *text, size_t least_dots)
{
	do {
		size_t dots = 0;

		for (; *text == '.' || (*text && (unsigned char)*text <= ' '); text++)
			dots += *text == '.';
		if (dots >= least_dots && (!*text || strchr("/;?#", *text)))
			return true;
		text += strcspn(text, "/");
	} while (*text++);
	return false;
}

static bool segments_match(const char *pattern, const char *value)
{
	AUTO_FREE char *rooted_pattern = xasprintf("/%s", pattern);
	AUTO_FREE char *rooted = xasprintf("/%s", value);

	/* In a URI, a wildcard for the host must not reach into "other.example#.allowed.test". */
	if (strstr(pattern, "://") && !strpbrk(pattern, "?#"))
		rooted[strcspn(rooted, "?#")] = '\0';
	return route_pattern_matches(rooted_pattern, rooted);
}

bool mcp_pattern_matches(const char *pattern, const char *value)
{
	AUTO_FREE char *loose = NULL, *loose_pattern = NULL;

	if (strcmp(pattern, "*") == 0)
		return true;
	if (!strchr(pattern, '*'))
		return strcmp(pattern, value) == 0;
	loose = loosen(value);
	if (!strchr(pattern, '/'))
		return !has_dot_segment(loose, 2) && text_glob(pattern, value);
	loose_pattern = loosen(pattern);
	return strlen(value) <= URL_PATH_MAX && !has_dot_segment(loose, 1) &&
	       segments_match(pattern, value) && segments_match(loose_pattern, loose);
}

const struct mcp_rule *mcp_find(const struct mcp_rules *rules, const char *name)
{
	for (size_t i = 0; name && i < rules->n; i++)
		if (mcp_pattern_matches(rules->v[i].pattern, name))
			return &rules->v[i];
	return NULL;
}

static uint32_t fold(const char **text, const char *end)
{
	uint32_t code = 0;

	*text += MAX(utf8_decode(*text, (size_t)(end - *text), &code), 1);
	return code == KELVIN_SIGN ? 'k' : code == LONG_S ? 's' : (uint32_t)ascii_lower((int)code);
}

static bool equal_folded(const struct jnode *key, const char *b)
{
	const char *a = key->text, *a_end = a + key->len, *b_end = b + strlen(b);

	while (a < a_end && b < b_end)
		if (fold(&a, a_end) != fold(&b, b_end))
			return false;
	return a == a_end && b == b_end;
}

struct jnode *mcp_member(const struct jnode *object, const char *key, bool *twin)
{
	struct jnode *found = jnode_get(object, key);

	if (jnode_type(object) != J_OBJECT)
		return NULL;
	JNODE_FOREACH(value, object)
		if (value != found && equal_folded(jnode_key(value), key))
			*twin = true;
	return found;
}

static bool scalar_matches(const char *pattern, const struct jnode *value)
{
	AUTO_FREE char *text = NULL;

	if (jnode_type(value) == J_STRING)
		text = jnode_string(value);
	else if (jnode_given(value) && jnode_type(value) < J_STRING)
		text = xstrndup(value->text, value->len);
	return text && mcp_pattern_matches(pattern, text);
}

/* A missing argument or an empty list fails, since the server's default could be anything. */
static bool holds(const struct mcp_condition *condition, const struct jnode *value)
{
	AUTO_FREE char *path = xstrdup(condition->argument);
	bool twin = false;

	for (char *rest = path, *key; (key = strsep(&rest, "."));)
		value = mcp_member(value, key, &twin);
	if (twin)
		return false;
	if (jnode_type(value) != J_ARRAY)
		return scalar_matches(condition->pattern, value);
	JNODE_FOREACH(item, value)
		if (!scalar_matches(condition->pattern, item))
			return false;
	return jnode_next(value, NULL) != NULL;
}

const struct mcp_rule *mcp_find_call(const struct mcp_rules *tools, const char *name,
				     const struct jnode *arguments)
{
	for (size_t i = 0; name && i < tools->n; i++) {
		const struct mcp_rule *rule = &tools->v[i];
		bool allowed = mcp_pattern_matches(rule->pattern, name);

		for (size_t j = 0; allowed && j < rule->n_conditions; j++)
			allowed = holds(&rule->conditions[j], arguments);
		if (allowed)
			return rule;
	}
	return NULL;
}
