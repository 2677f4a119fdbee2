#include "policy/compare/exceptions.h"

#include <stddef.h>
#include <string.h>
#include <strings.h>
#include <time.h>

#include "base/alloc.h"
#include "base/text.h"
#include "policy/parse/reader.h"
#include "policy/parse/syntax.h"

static const struct field {
	const char *key;
	size_t offset;
} fields[] = {
	{ "first", offsetof(struct exception, first) },
	{ "second", offsetof(struct exception, second) },
	{ "reason", offsetof(struct exception, reason) },
	{ "expires", offsetof(struct exception, expires) },
};

static char **slot(struct exception *e, const struct field *field)
{
	return (char **)((char *)e + field->offset);
}

/* Only the one spelling that sorts as text, and only a day that exists. */
static bool is_date(const char *text)
{
	char again[sizeof("YYYY-MM-DD")];
	struct tm tm = { 0 };

	return strptime(text, "%F", &tm) && timegm(&tm) > 0 &&
	       strftime(again, sizeof(again), "%F", &tm) && strcmp(again, text) == 0;
}

/* As a policy's value is read: less a comment, and the quotes around the whole. To be freed. */
static char *plain_value(const char *text)
{
	AUTO_FREE char *copy = syntax_plain_blanks(text);
	const char *value = syntax_cut_comment(copy, false);
	char *plain;

	if (syntax_is_quoted(value) && syntax_unquote(value, &plain, NULL) == 0)
		return plain;
	return xstrdup(value);
}

/* A rule may itself hold quotes and comment signs, so its text as it stands counts too. */
static bool names_rule(const char *written, const char *rule)
{
	AUTO_FREE char *plain = plain_value(written);

	return strcmp(written, rule) == 0 || strcmp(plain, rule) == 0;
}

static int take_key(struct exception *e, const struct reader_line *line, struct error *err)
{
	for (const struct field *f = fields; f < fields + ARRAY_LEN(fields); f++) {
		char **value = slot(e, f);
		AUTO_FREE char *text = NULL;

		if (strcasecmp(f->key, line->key) != 0)
			continue;
		if (*value)
			return fail(err, EINVAL, "%s is given twice; start a new [exception]",
				    f->key);
		text = value == &e->expires ? plain_value(line->value) :
					      xstrdup(syntax_trim(line->value));
		if (value == &e->expires && !is_date(text))
			return fail(err, EINVAL, "\"%.40s\" is not a date; write YYYY-MM-DD", text);
		*value = *text ? take_ptr(text) : NULL;
		return 0;
	}
	return fail(err, EINVAL, "unknown key \"%.80s\"; expected first, second, reason or expires",
		    line->key);
}

static int take_line(const struct reader_line *line, void *arg, struct error *err)
{
	struct exceptions *list = arg;
	const char *name = line->section ? text_after_nocase(line->section, "exception") : NULL;

	if (!line->section && list->n)
		return take_key(&list->v[list->n - 1], line, err);
	if (!name || (*name && *name != ' '))
		return fail(err, EINVAL, "expected [exception] or [exception NAME]");
	ARRAY_PUSH(list->v, list->n,
		   (struct exception){ .name = xstrdup(line->section), .line = line->number });
	return 0;
}

int exceptions_parse(const char *file, const char *text, size_t len, struct exceptions *out,
		     struct error *err)
{
	unsigned line;
	int r = reader_parse(text, len, take_line, out, &line, err);

	if (r < 0) {
		error_prefix(err, "%s:%u", file, line);
		return r;
	}
	for (size_t i = 0; i < out->n; i++)
		for (const struct field *f = fields; f < fields + ARRAY_LEN(fields); f++)
			if (!*slot(&out->v[i], f))
				return fail(err, EINVAL, "%s:%u: [%.80s] needs \"%s = ...\"", file,
					    out->v[i].line, out->v[i].name, f->key);
	return 0;
}

void exceptions_free(struct exceptions *list)
{
	for (size_t i = 0; i < list->n; i++) {
		free(list->v[i].name);
		for (size_t j = 0; j < ARRAY_LEN(fields); j++)
			free(*slot(&list->v[i], &fields[j]));
	}
	free(list->v);
	*list = (struct exceptions){ 0 };
}

const struct exception *exceptions_match(struct exceptions *list, const struct difference *d)
{
	const struct exception *best = NULL;

	for (size_t i = 0; i < list->n; i++) {
		struct exception *e = &list->v[i];

		if (!names_rule(e->first, d->first) || !names_rule(e->second, d->second))
			continue;
		e->used = true;
		if (!best || strcmp(e->expires, best->expires) > 0)
			best = e;
	}
	return best;
}
