#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "policy/keys/key.h"
#include "policy/parse/expand.h"
#include "policy/parse/syntax.h"

#define FIELD(name) offsetof(struct policy_env, name)
#define VARIABLES_MAX 4096

static const char *const passed_unasked[] = { "PATH", "TERM",	  "COLORTERM",
					      "LANG", "LANGUAGE", "LC_*" };

/* Whether `pattern`, a name or "PREFIX*", matches the name in "NAME=VALUE". */
static bool matches(const char *pattern, const char *entry)
{
	size_t len = strcspn(pattern, "*");

	return strncmp(pattern, entry, len) == 0 && (pattern[len] == '*' || entry[len] == '=');
}

/* Removes the entry for the name that `text` starts with. */
static void unset(struct strv *entries, const char *text)
{
	size_t len = strcspn(text, "=");

	for (size_t i = 0; i < entries->n; i++) {
		if (strncmp(entries->v[i], text, len) == 0 && entries->v[i][len] == '=') {
			free(entries->v[i]);
			/* The final NULL moves too. */
			memmove(&entries->v[i], &entries->v[i + 1],
				(entries->n-- - i) * sizeof(*entries->v));
			return;
		}
	}
}

static void put(struct strv *entries, const char *entry)
{
	unset(entries, entry);
	strv_push(entries, entry);
}

static bool passes(const struct policy_env *env, const char *entry)
{
	for (size_t i = 0; i < ARRAY_LEN(passed_unasked); i++)
		if (matches(passed_unasked[i], entry))
			return true;
	for (size_t i = 0; i < env->pass.n; i++)
		if (matches(env->pass.v[i], entry))
			return true;
	return false;
}

void policy_env_apply(const struct policy_env *env, char *const *caller, struct strv *out)
{
	for (; caller && *caller; caller++)
		if (strchr(*caller, '=') && passes(env, *caller))
			put(out, *caller);
	for (size_t i = 0; i < env->set.n; i++)
		put(out, env->set.v[i]);
}

/* Wider than a shell's rule, for names such as npm_config_@scope:registry. */
static int check_name(const char *name, size_t len, struct error *err)
{
	bool good = len > 0;

	for (size_t i = 0; i < len; i++)
		good = good && name[i] > ' ' && name[i] < 0x7f && !strchr("=*$\"',;#[]\\", name[i]);
	return good ? 0 : fail(err, EINVAL, "\"%.80s\" is not the name of a variable", name);
}

static int parse_pass(const struct value *v, void *field, struct error *err)
{
	size_t len = strlen(v->text);
	int r;

	if (strchr(v->text, '='))
		return fail(err, EINVAL, "pass takes names; give a value with set = NAME=VALUE");
	r = check_name(v->text, len > 1 && v->text[len - 1] == '*' ? len - 1 : len, err);
	if (r < 0)
		return r;
	unset(&v->source->policy->env.set, v->text);
	strv_push(field, v->text);
	return 0;
}

static const struct key_type type_pass = {
	.split = SPLIT_WORDS,
	.adds = true,
	.parse = parse_pass,
	.format = type_format_strv,
	.clear = type_clear_strv,
};

/* In "PATH=$PATH:/opt/bin" the author expects a shell's expansion, and would not get it. */
static int refuse_variables(const char *value, struct error *err)
{
	for (const char *c = value; (c = strchr(c, '$')); c++)
		if ((ascii_is_alpha(c[1]) || c[1] == '{') && !text_after(c, "${cwd}"))
			return fail(err, EINVAL,
				    "only ${cwd} and a leading ~/ expand; write the value out, "
				    "use pass = NAME, or quote it to keep the $");
	return 0;
}

/* Quotes may stand around the value, or around it all. A flag's argument has none. */
static int parse_set(const struct value *v, void *field, struct error *err)
{
	bool whole = !v->source->literal && syntax_is_quoted(v->text);
	AUTO_FREE char *text = NULL, *plain = NULL, *value = NULL, *entry = NULL;
	struct strv *entries = field;
	const char *name;
	char *rest;
	int r = 0;

	if (whole)
		r = syntax_unquote(v->text, &text, err);
	else
		text = xstrdup(v->text);
	if (r < 0)
		return r;
	rest = text;
	name = syntax_trim(strsep(&rest, "="));
	if (!rest)
		return fail(err, EINVAL,
			    "expected NAME=VALUE; pass = NAME takes the caller's value");
	if (entries->n >= VARIABLES_MAX)
		return fail(err, E2BIG, "more than %d variables", VARIABLES_MAX);
	r = check_name(name, strlen(name), err);
	if (r == 0 && !whole && !v->source->literal) {
		rest = syntax_trim(rest);
		if (syntax_is_quoted(rest))
			r = syntax_unquote(rest, &plain, err);
		else
			r = refuse_variables(rest, err);
	}
	r = r ?: expand_text(v->source, plain ?: rest, &value, err);
	if (r < 0)
		return r;
	entry = xasprintf("%s=%s", name, value);
	put(entries, entry);
	return 0;
}

static const struct key_type type_set = {
	.verbatim = "",
	.adds = true,
	.quoted = true,
	.free_text = true,
	.parse = parse_set,
	.format = type_format_strv,
	.clear = type_clear_strv,
};

static const struct key keys[] = {
	{ "pass", &type_pass, FIELD(pass), 0, NULL },
	{ "set", &type_set, FIELD(set), 0, NULL },
	{ 0 },
};

const struct section section_env = {
	.name = "env",
	.offset = offsetof(struct policy, env),
	.keys = keys,
};
