#include "base/json_write.h"

#include <stdint.h>
#include <string.h>

#include "base/alloc.h"
#include "base/json.h"

size_t json_plain_span(const char *text, size_t len)
{
	size_t n = 0;

	while (n < len && text[n] >= ' ' && text[n] <= '~' && text[n] != '"' && text[n] != '\\')
		n++;
	return n;
}

static int append(const char *text, size_t len, void *out)
{
	buf_add(out, text, len);
	return 0;
}

static bool add_plain(struct buf *out, const char *text, size_t len)
{
	char *at = buf_reserve(out, len + 2);

	*at = '"';
	*(char *)mempcpy(at + 1, text, len) = '"';
	buf_commit(out, len + 2);
	return json_plain_span(text, len) == len;
}

void json_add_text(struct buf *out, const char *text)
{
	const size_t start = out->len;
	AUTO_JSON json_t *value = NULL;

	if (add_plain(out, text, strlen(text)))
		return;
	buf_truncate(out, start);
	value = json_from_text(text);
	if (json_dump_callback(value, append, out, JSON_ENCODE_ANY) < 0)
		out_of_memory();
}

/* False at the first member that is neither a plain text nor a count. */
static bool add_flat_members(struct buf *out, const json_t *object)
{
	const size_t start = out->len;
	const char *key;
	json_t *value;

	json_object_foreach((json_t *)object, key, value) {
		if (out->len > start)
			buf_add_char(out, ',');
		if (!add_plain(out, key, strlen(key)))
			return false;
		buf_add_char(out, ':');
		if (json_is_integer(value) && json_integer_value(value) >= 0)
			buf_add_number(out, (uint64_t)json_integer_value(value));
		else if (!json_is_string(value) ||
			 !add_plain(out, json_string_value(value), json_string_length(value)))
			return false;
	}
	return true;
}

bool json_add_members(struct buf *out, const json_t *object, size_t flags)
{
	const size_t start = out->len;

	if (add_flat_members(out, object))
		return true;
	buf_truncate(out, start);
	return json_dump_callback(object, append, out, JSON_COMPACT | JSON_EMBED | flags) == 0;
}
