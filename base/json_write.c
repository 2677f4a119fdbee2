#include "base/json_write.h"

#include <stdint.h>
#include <string.h>

/* Whether JSON spells the text as it is. */
static bool is_plain(const char *text, size_t len)
{
	for (const char *end = text + len; text < end; text++)
		if ((uint8_t)(*text - ' ') > '~' - ' ' || *text == '"' || *text == '\\')
			return false;
	return true;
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
	return is_plain(text, len);
}

static void add_count(struct buf *out, json_int_t count)
{
	char digits[24], *end = digits + sizeof(digits), *at = end;

	do
		*--at = (char)('0' + count % 10);
	while ((count /= 10) > 0);
	buf_add(out, at, (size_t)(end - at));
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
			add_count(out, json_integer_value(value));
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
