#include "cli/pair/document.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <string.h>

#include "base/alloc.h"
#include "base/io.h"
#include "base/json.h"
#include "base/lines.h"
#include "base/text.h"
#include "base/yaml.h"
#include "cli/pair/toml.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define FILE_MAX (64U << 20) /* Claude Code keeps its history among its settings */

enum document_format document_format_of(const char *path)
{
	if (text_ends_with(path, ".toml"))
		return DOCUMENT_TOML;
	return text_ends_with(path, ".yml") || text_ends_with(path, ".yaml") ? DOCUMENT_YAML :
									       DOCUMENT_JSON;
}

int document_read_text(const char *path, struct buf *text, struct error *err)
{
	AUTO_BUF struct buf bytes = { 0 };
	AUTO_LINES struct lines lines = { 0 };
	char *line;
	int r = read_file(AT_FDCWD, path, FILE_MAX, &bytes);

	if (r == -ENOENT || r == -ENOTDIR)
		return 0;
	if (r < 0)
		return fail(err, -r, "cannot read %s: %s", path, strerror(-r));
	r = lines_open(&lines, buf_str(&bytes), bytes.len, "", err);
	while (r >= 0 && (r = lines_next(&lines, &line, err)) > 0)
		buf_printf(text, "%s\n", text_after(line, BYTE_ORDER_MARK) ?: line);
	if (r < 0)
		lines_locate(&lines, path, err);
	return r;
}

/* Turns comments and final commas into spaces. */
static void make_strict(char *text)
{
	char *comma = NULL, *end;

	for (char *c = text; *c; c++) {
		if (text_after(c, "//") || text_after(c, "/*")) {
			end = c[1] == '/' ? strchrnul(c, '\n') : strstr(c + 2, "*/");
			if (!end)
				return;
			for (end += c[1] == '/' ? 0 : 2; c < end; c++)
				*c = *c == '\n' ? '\n' : ' ';
			c--;
		} else if (!strchr(" \t\n", *c)) {
			if (comma && strchr("]}", *c))
				*comma = ' ';
			comma = *c == ',' ? c : NULL;
			if (*c == '"')
				while (c[1] && *++c != '"')
					c += *c == '\\' && c[1];
		}
	}
}

static int parse_json(const char *text, json_t **out, struct error *err)
{
	AUTO_FREE char *strict = xstrdup(text);
	json_error_t problem;

	make_strict(strict);
	*out = strict[strspn(strict, " \t\n")] ? json_loads(strict, 0, &problem) : json_object();
	/* jansson's message quotes the text, which may be a secret. */
	return *out ? 0 : fail(err, EINVAL, "%d: this is not valid JSON", problem.line);
}

/* pip also takes "key: value", while npm's keys have colons in them. */
static char *find_ini_sign(char *line, bool in_section)
{
	return strpbrk(line, in_section ? "=:" : "=");
}

static json_t *parse_ini(const char *text)
{
	AUTO_FREE char *copy = xstrdup(text);
	json_t *top = json_object(), *section = top;
	AUTO_BUF struct buf value = { 0 };
	const char *key = NULL;
	size_t key_indent = 0;

	for (char *rest = copy, *raw; (raw = strsep(&rest, "\n")) || key;) {
		char *line = raw ? blanks_trim(raw) : NULL, *sign;

		if (line && strchr("#;", *line))
			continue;
		if (line && key && section != top && (size_t)(line - raw) > key_indent) {
			buf_printf(&value, "%s%s", value.len ? " " : "", line);
			continue;
		}
		if (key)
			json_object_set_new(section, take_ptr(key),
					    json_from_text(buf_str(&value)));
		if (line && *line == '[') {
			line++;
			line[strcspn(line, "]")] = '\0';
			if (!json_is_object(json_object_get(top, line)))
				json_object_set_new_nocheck(top, line, json_object());
			section = json_object_get(top, line);
		} else if (line && (sign = find_ini_sign(line, section != top))) {
			*sign = '\0';
			key = blanks_trim(line);
			key_indent = (size_t)(line - raw);
			buf_truncate(&value, 0);
			buf_add_str(&value, blanks_trim(sign + 1));
		}
	}
	return top;
}

int document_parse(const char *text, enum document_format format, json_t **out, struct error *err)
{
	AUTO_JSON json_t *document = NULL;
	int r = 0;

	if (format == DOCUMENT_JSON)
		r = parse_json(text, &document, err);
	else if (format == DOCUMENT_TOML)
		r = toml_read(text, &document, err);
	else if (format == DOCUMENT_YAML)
		r = yaml_to_json(text, strlen(text), &document, err);
	else
		document = parse_ini(text);
	if (r < 0)
		return r;
	if (!json_is_object(document) && !json_is_null(document))
		return fail(err, EINVAL, "1: expected keys and their values");
	*out = json_is_null(document) ? json_object() : take_ptr(document);
	return 0;
}

int document_merge(json_t *into, const char *path, enum document_format format, struct error *err)
{
	AUTO_BUF struct buf text = { 0 };
	AUTO_JSON json_t *document = NULL;
	struct error why;
	int r = document_read_text(path, &text, err);

	if (r < 0)
		return r;
	r = document_parse(buf_str(&text), format, &document, &why);
	if (r < 0)
		return fail(err, -r, "%s:%s", path, why.text);
	json_object_update_recursive(into, document);
	return 0;
}

static void write_ini(struct buf *out, json_t *section)
{
	const char *key;
	json_t *value;

	json_object_foreach(section, key, value)
		if (json_is_string(value))
			buf_printf(out, "%s=%s\n", key, json_string_value(value));
	json_object_foreach(section, key, value) {
		if (json_is_object(value)) {
			buf_printf(out, "[%s]\n", key);
			write_ini(out, value);
		}
	}
}

void document_write(struct buf *out, json_t *document, enum document_format format)
{
	AUTO_FREE char *text = NULL;

	if (format == DOCUMENT_TOML)
		toml_write(out, document);
	else if (format == DOCUMENT_INI)
		write_ini(out, document);
	else /* JSON is YAML too */
		buf_printf(out, "%s\n", text = allocated(json_dumps(document, JSON_INDENT(2))));
}

json_t *document_get(json_t *document, const char *path)
{
	AUTO_FREE char *names = xstrdup(path);

	for (char *rest = names, *name; (name = strsep(&rest, "/"));)
		document = json_object_get(document, name);
	return document;
}

static void keep_below(json_t *object, const char *above, const char *const *patterns)
{
	const char *key;
	json_t *value;
	void *next;

	json_object_foreach_safe(object, next, key, value) {
		AUTO_FREE char *path = xasprintf("%s%s", above, key),
			       *below = xasprintf("%s/", path);
		const char *const *pattern = patterns;

		while (*pattern && fnmatch(*pattern, path, FNM_PATHNAME) != 0)
			pattern++;
		if (*pattern)
			continue;
		if (json_is_object(value))
			keep_below(value, below, patterns);
		if (json_object_size(value) == 0)
			json_object_del(object, key);
	}
}

void document_keep(json_t *document, const char *const *patterns)
{
	keep_below(document, "", patterns);
}
