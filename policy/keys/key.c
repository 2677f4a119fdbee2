#include "policy/keys/key.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/alloc.h"
#include "base/lines.h"
#include "base/text.h"
#include "policy/parse/suggest.h"
#include "policy/parse/syntax.h"

/* "CPU-time" and "cpu time" are cpu_time. */
static const struct key *lookup(const struct section *s, const char *name)
{
	AUTO_FREE char *plain = xstrdup(name);

	for (char *c = plain; (c = strpbrk(c, "- "));)
		*c = '_';
	for (const struct key *key = s->keys; key->name; key++)
		if (strcasecmp(key->name, plain) == 0)
			return key;
	return NULL;
}

int key_find(const struct section *s, const char *name, const struct key **out, struct error *err)
{
	const struct key *key = s ? lookup(s, name) : NULL;
	struct suggestion nearest = { .word = name };

	if (key) {
		*out = key;
		return 0;
	}
	for (const struct section *const *other = policy_sections; *other; other++)
		if (lookup(*other, name))
			return fail(err, EINVAL, "\"%s\" belongs in the [%s] section", name,
				    (*other)->name);
	if (!s)
		return fail(err, EINVAL, "\"%.80s\" stands before any [section]", name);
	for (key = s->keys; key->name; key++)
		suggest_offer(&nearest, key->name);
	return fail(err, EINVAL, "unknown key \"%.80s\" in [%s]; did you mean \"%s\"?", name,
		    s->name, nearest.best);
}

/* A list as TOML, YAML or JSON write it. "[::1]" also means the same without its brackets. */
static char *without_brackets(const char *text)
{
	size_t len = strlen(text);

	if (*text == '[' && strchr(text, ']') == text + len - 1)
		return xstrndup(text + 1, len - 2);
	return xstrdup(text);
}

static bool is_empty_list(const char *text)
{
	return *text == '[' && strcmp(blanks_skip(text + 1), "]") == 0;
}

static int split_items(const struct key_type *type, const char *text, bool literal,
		       struct strv *items, struct error *err)
{
	AUTO_FREE char *list = without_brackets(text);

	if (type->split == SPLIT_WORDS) {
		syntax_split_words(list, items);
		return 0;
	}
	if (type->split == SPLIT_PATHS && !literal)
		syntax_split_paths(list, items);
	else if (*text)
		strv_push(items, text);

	if (type->shell && !syntax_is_quoted(text))
		return 0;
	for (size_t i = 0; i < items->n && !literal && !type->quoted; i++) {
		char *plain;
		int r = syntax_unquote(items->v[i], &plain, err);

		if (r < 0)
			return r;
		free(items->v[i]);
		items->v[i] = plain;
	}
	return 0;
}

static char *with_plain_blanks(const struct key_type *type, const char *text, bool literal)
{
	char *copy;

	if (literal || (type->verbatim && text_after_nocase(text, type->verbatim)))
		return xstrdup(text);
	if (type->free_text || type->format == type_format_text)
		return syntax_plain_blanks(text);
	copy = xstrdup(text);
	blanks_make_plain(copy);
	return copy;
}

int key_apply(const struct key *key, void *base, const char *written, const struct source *source,
	      struct error *err)
{
	const struct key_type *type = key->type;
	AUTO_FREE char *text =
		with_plain_blanks(type, written, source->literal || source->resolved);
	void *field = (char *)base + key->offset;
	AUTO_STRV struct strv items = { 0 };
	bool empty = !*text || (!source->literal && syntax_is_empty(text));
	int r = empty ? 0 : split_items(type, text, source->literal, &items, err);

	if (r < 0)
		return r;
	empty = empty || (!source->literal && type->split != SPLIT_NONE && is_empty_list(text));
	if (empty && !type->adds && !(key->flags & KEY_MAY_BE_EMPTY))
		return fail(err, EINVAL, "a value is needed");
	if (type->clear && (empty || !type->adds))
		type->clear(field);
	for (size_t i = 0; i < items.n && r == 0; i++) {
		const struct value v = { items.v[i], key, source, i ? items.v[i - 1] : NULL };

		r = *v.text ? type->parse(&v, field, err) : fail(err, EINVAL, "an item is empty");
	}
	return r;
}

int key_set(const char *name, const char *text, const struct source *source, struct error *err)
{
	const char *dot = strrchr(name, '.');
	AUTO_FREE char *section_name = NULL;
	struct part part = { 0 };
	const struct key *key = NULL;
	int r;

	if (!dot)
		return fail(err, EINVAL, "expected SECTION.KEY=VALUE, such as limits.wall=30m");
	section_name = xstrndup(name, (size_t)(dot - name));
	r = part_open(source->policy, section_name, &part, err);
	r = r ?: key_find(part.section, dot + 1, &key, err);
	return r ?: key_apply(key, part.base, text, source, err);
}

void key_format(const struct key *key, const void *base, struct strv *out)
{
	if (key->type->format)
		key->type->format(key, (const char *)base + key->offset, out);
}

const char *key_value_in(const struct key *key, const char *rule)
{
	return rule + strlen(key->name) + strlen(" = ");
}
