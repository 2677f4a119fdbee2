#include "gateway/exchange/message.h"

#include <string.h>
#include <strings.h>

#include "base/alloc.h"
#include "base/text.h"

bool field_is(const struct fields *fields, size_t i, const char *name)
{
	const char *given = field_name(fields, i);

	/* The first letter settles nearly every comparison. */
	return (*given | 0x20) == (*name | 0x20) && strcasecmp(given, name) == 0;
}

const char *fields_get(const struct fields *fields, const char *name)
{
	for (size_t i = 0; i < fields->n; i++)
		if (field_is(fields, i, name))
			return field_value(fields, i);
	return NULL;
}

size_t fields_count(const struct fields *fields, const char *name)
{
	size_t count = 0;

	for (size_t i = 0; i < fields->n; i++)
		count += field_is(fields, i, name);
	return count;
}

const char *fields_encoding(const struct fields *fields)
{
	const char *encoding = fields_get(fields, "Content-Encoding");

	if (encoding && fields_count(fields, "Content-Encoding") > 1)
		return "*";
	return encoding && *encoding && strcasecmp(encoding, "identity") != 0 ? encoding : NULL;
}

void fields_add_bytes(struct fields *fields, const char *name, size_t name_len, const char *value,
		      size_t value_len)
{
	size_t at = fields->text.len, len = name_len + value_len + 2;
	char *out = buf_reserve(&fields->text, len);

	out = mempcpy(out, name, name_len);
	*out++ = '\0';
	out = mempcpy(out, value, value_len);
	*out = '\0';
	buf_commit(&fields->text, len);
	if (fields->n == fields->size) {
		fields->size = MAX(16, 2 * fields->size);
		fields->v = xrealloc(fields->v, fields->size * sizeof(*fields->v));
	}
	fields->v[fields->n++] =
		(struct field){ (uint32_t)at, (uint32_t)name_len, (uint32_t)(at + name_len + 1),
				(uint32_t)value_len };
}

void fields_add(struct fields *fields, const char *name, const char *value)
{
	fields_add_bytes(fields, name, strlen(name), value, strlen(value));
}

void fields_set(struct fields *fields, const char *name, const char *value)
{
	fields_remove(fields, name);
	fields_add(fields, name, value);
}

void fields_remove(struct fields *fields, const char *name)
{
	size_t kept = 0;

	for (size_t i = 0; i < fields->n; i++)
		if (!field_is(fields, i, name))
			fields->v[kept++] = fields->v[i];
	fields->n = kept;
}

static int fold(char c)
{
	return c && !ascii_is_alnum(c) ? '-' : ascii_lower(c);
}

bool name_is_like_any(const char *given, const char *const *names)
{
	const bool starts_plainly = ascii_is_alnum(*given);

	for (; *names; names++) {
		/* The first letter settles nearly every comparison. */
		if (starts_plainly && (*given | 0x20) != (**names | 0x20))
			continue;
		for (size_t i = 0; fold(given[i]) == fold((*names)[i]); i++)
			if (!given[i])
				return true;
	}
	return false;
}

size_t fields_remove_like(struct fields *fields, const char *const *names)
{
	size_t before = fields->n;

	fields->n = 0;
	for (size_t i = 0; i < before; i++)
		if (!name_is_like_any(field_name(fields, i), names))
			fields->v[fields->n++] = fields->v[i];
	return before - fields->n;
}

void fields_remove_hop_by_hop(struct fields *fields)
{
	static const char *const hop_by_hop[] = {
		"Connection",	  "Content-Length",    "Expect",	   "Host",
		"HTTP2-Settings", "Keep-Alive",	       "Proxy-Connection", "TE",
		"Trailer",	  "Transfer-Encoding", "Upgrade",	   NULL,
	};

	fields_remove_like(fields, hop_by_hop);
}

void fields_add_all(struct fields *fields, const struct fields *more)
{
	for (size_t i = 0; i < more->n; i++)
		fields_add_bytes(fields, field_name(more, i), more->v[i].name_len,
				 field_value(more, i), more->v[i].value_len);
}

bool fields_are_grpc(const struct fields *fields)
{
	const char *rest =
		text_after_nocase(fields_get(fields, "Content-Type") ?: "", "application/grpc");

	return rest && strchr("+;", *rest);
}

void fields_clear(struct fields *fields)
{
	buf_truncate(&fields->text, 0);
	fields->n = 0;
}

void fields_free(struct fields *fields)
{
	buf_free(&fields->text);
	free(fields->v);
	*fields = (struct fields){ 0 };
}
