#include "base/json.h"

#include <stdint.h>
#include <string.h>

#include "base/alloc.h"
#include "base/buf.h"
#include "base/text.h"

json_t *json_from_bytes(const void *bytes, size_t len)
{
	const uint8_t *in = bytes;
	AUTO_BUF struct buf text = { 0 };
	size_t ascii = 0;

	while (ascii < len && in[ascii] > 0 && in[ascii] < 0x80)
		ascii++;
	if (len > 0 && ascii == len)
		return allocated(json_stringn_nocheck(bytes, len));
	for (size_t at = 0, n; at < len; at += MAX(n, 1)) {
		n = in[at] ? utf8_decode(in + at, len - at, NULL) : 0;
		if (n > 0)
			buf_add(&text, in + at, n);
		else
			buf_printf(&text, "\\x%02x", in[at]);
	}

	json_t *string = json_stringn_nocheck(buf_str(&text), text.len);
	if (!string)
		out_of_memory();
	return string;
}

json_t *json_from_text(const char *text)
{
	return text ? json_from_bytes(text, strlen(text)) : json_null();
}

json_t *json_from_argv(char *const *argv)
{
	json_t *array = json_array();

	for (; argv && *argv; argv++)
		json_array_append_new(array, json_from_text(*argv));
	return array;
}

const char *json_get_text(const json_t *object, const char *key, const char *otherwise)
{
	const char *text = json_string_value(json_object_get(object, key));

	return text ? text : otherwise;
}

json_t *json_from_exact(const char *text)
{
	AUTO_FREE char *spelled = xmalloc(4 * strlen(text) + 1);
	char *out = spelled;

	for (*out = '\0'; *text; text++)
		out = stpcpy(out, *text == '\\' ? "\\x5c" : (char[]){ *text, '\0' });
	return json_from_text(spelled);
}

char *json_to_exact(const json_t *value)
{
	char *text = xstrdup(json_string_value(value) ?: ""), *out = text;

	for (const char *in = text; *in; in++) {
		if (in[0] == '\\' && in[1] == 'x' && ascii_hex_value(in[2]) >= 0 &&
		    ascii_hex_value(in[3]) >= 0) {
			*out++ = (char)(ascii_hex_value(in[2]) << 4 | ascii_hex_value(in[3]));
			in += 3;
		} else {
			*out++ = *in;
		}
	}
	*out = '\0';
	return text;
}

void json_to_strv(const json_t *array, struct strv *out)
{
	for (size_t i = 0; i < json_array_size(array); i++)
		strv_take(out, json_to_exact(json_array_get(array, i)));
}
