#include "policy/keys/key.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/alloc.h"
#include "base/buf.h"
#include "policy/parse/expand.h"
#include "policy/parse/syntax.h"

static int parse_text(const struct value *v, void *field, struct error *err)
{
	*(char **)field = xstrdup(v->text);
	return 0;
}

void type_format_text(const struct key *key, const void *field, struct strv *out)
{
	const char *const *text = field;

	if (*text)
		strv_take(out, syntax_quote(*text));
}

void type_clear_text(void *field)
{
	char **text = field;

	free(*text);
	*text = NULL;
}

const struct key_type type_command = {
	.shell = true,
	.parse = parse_text,
	.format = type_format_text,
	.clear = type_clear_text,
};

const struct key_type type_text = {
	.parse = parse_text,
	.format = type_format_text,
	.clear = type_clear_text,
};

static int parse_paths(const struct value *v, void *field, struct error *err)
{
	char *path;
	int r = expand_path(v->source, v->text, PATH_HOST, &path, err);

	if (r == 0)
		strv_take(field, path);
	return r;
}

int type_parse_unique(const struct value *v, void *field, struct error *err)
{
	strv_push(field, v->text); /* policy_finish() drops the repeats */
	return 0;
}

void type_format_strv(const struct key *key, const void *field, struct strv *out)
{
	const struct strv *list = field;

	for (size_t i = 0; i < list->n; i++)
		type_format_text(key, &list->v[i], out);
}

void type_clear_strv(void *field)
{
	strv_free(field);
}

const struct key_type type_paths = {
	.verbatim = "",
	.split = SPLIT_PATHS,
	.adds = true,
	.parse = parse_paths,
	.format = type_format_strv,
	.clear = type_clear_strv,
};

/* Other INI dialects, TOML and YAML have their own words for yes and no. */
static const char *plain_word(const char *text)
{
	if (strcasecmp(text, "true") == 0 || strcasecmp(text, "on") == 0)
		return "yes";
	return strcasecmp(text, "false") == 0 || strcasecmp(text, "off") == 0 ? "no" : text;
}

static int parse_choice(const struct value *v, void *field, struct error *err)
{
	const char *const *words = v->key->arg;
	AUTO_BUF struct buf known = { 0 };

	for (unsigned i = 0; words[i]; i++) {
		if (strcasecmp(words[i], plain_word(v->text)) == 0) {
			*(unsigned *)field = i;
			return 0;
		}
		buf_printf(&known, "%s%s", !i ? "" : words[i + 1] ? ", " : " or ", words[i]);
	}
	return fail(err, EINVAL, "\"%.80s\" is not %s", v->text, buf_str(&known));
}

static void format_choice(const struct key *key, const void *field, struct strv *out)
{
	const char *const *words = key->arg;

	strv_push(out, words[*(const unsigned *)field]);
}

/* The first word is the default, which must add nothing to the hash. */
static void canonical_choice(const struct key *key, const void *field, struct strv *out)
{
	if (*(const unsigned *)field)
		format_choice(key, field, out);
}

const struct key_type type_choice = {
	.parse = parse_choice,
	.format = format_choice,
	.canonical = canonical_choice,
};
