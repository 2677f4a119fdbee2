/*
 * containers-registries.conf(5) is TOML. Its [[registry]] tables hold only strings and booleans,
 * one on a line. Anything else in them is refused, and all other tables are passed over.
 */
#include <string.h>

#include "base/alloc.h"
#include "base/json.h"
#include "store/image/pull/settings.h"

#define BLANK " \t\r"

static bool is_end(const char *rest)
{
	return strchr("#", rest[strspn(rest, BLANK)]);
}

static json_t *parse_value(const char *text)
{
	const char *end = *text == '"' || *text == '\'' ? strchr(text + 1, *text) : NULL;
	const size_t len = strcspn(text, "#" BLANK);

	if (end)
		return is_end(end + 1) && !memchr(text, '\\', (size_t)(end - text)) ?
			       json_stringn(text + 1, (size_t)(end - text - 1)) :
			       NULL;
	if (is_end(text + len) && len == strlen("true") && strncmp(text, "true", len) == 0)
		return json_true();
	if (is_end(text + len) && len == strlen("false") && strncmp(text, "false", len) == 0)
		return json_false();
	return NULL;
}

static bool parse_pair(const char *line, json_t *table)
{
	AUTO_FREE char *key = xstrndup(line, strcspn(line, "=" BLANK));
	const char *rest = line + strlen(key);

	rest += strspn(rest, BLANK);
	return *rest == '=' &&
	       json_object_set_new(table, key, parse_value(rest + 1 + strspn(rest + 1, BLANK))) ==
		       0;
}

/* The table that the heading opens, or NULL for one of another kind. */
static json_t *open_table(const char *line, json_t *registries)
{
	const char *start = line + strspn(line, "[" BLANK);
	AUTO_FREE char *name = xstrndup(start, strcspn(start, "]" BLANK));
	json_t *list = NULL, *table;

	if (strcmp(name, "registry") == 0)
		list = registries;
	else if (strcmp(name, "registry.mirror") == 0)
		list = json_object_get(json_array_get(registries, json_array_size(registries) - 1),
				       "mirror");
	table = json_pack("{s[]}", "mirror");
	return json_array_append_new(list, table) == 0 ? table : NULL;
}

int registries_conf_parse(const char *text, json_t *registries, struct error *err)
{
	AUTO_FREE char *copy = xstrdup(text);
	json_t *table = NULL;
	size_t number = 1;

	for (char *rest = copy, *line; (line = strsep(&rest, "\n")); number++) {
		line += strspn(line, BLANK);
		if (*line == '[')
			table = open_table(line, registries);
		else if (table && !is_end(line) && !parse_pair(line, table))
			return fail(err, EINVAL,
				    "line %zu: write it as KEY = \"TEXT\", true or false, and each "
				    "mirror as a [[registry.mirror]] table",
				    number);
	}
	return 0;
}
