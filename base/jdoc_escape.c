#include "base/jdoc_escape.h"

#include <stdint.h>
#include <string.h>

#include "base/buf.h"
#include "base/jdoc.h"
#include "base/text.h"

#define UNICODE_LEN 6 /* \uXXXX */

static const char meanings[256] = {
	['"'] = '"',  ['\\'] = '\\', ['/'] = '/',  ['b'] = '\b',
	['f'] = '\f', ['n'] = '\n',  ['r'] = '\r', ['t'] = '\t',
};

/* The code unit of a \u escape, or -1. */
static int32_t code_unit(const char *text, size_t left)
{
	int32_t unit = 0;

	if (left < UNICODE_LEN || text[0] != '\\' || text[1] != 'u')
		return -1;
	for (size_t i = 2; i < UNICODE_LEN; i++) {
		int digit = ascii_hex_value(text[i]);

		if (digit < 0)
			return -1;
		unit = unit << 4 | digit;
	}
	return unit;
}

size_t jdoc_escape_length(const char *text, size_t left)
{
	if (left >= 2 && meanings[(uint8_t)text[1]])
		return 2;
	return code_unit(text, left) < 0 ? 0 : UNICODE_LEN;
}

static char *put_utf8(char *out, uint32_t code)
{
	static const uint8_t leads[] = { 0x00, 0xc0, 0xe0, 0xf0 };
	int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);

	*out++ = (char)(leads[more] | code >> 6 * more);
	while (more-- > 0)
		*out++ = (char)(0x80 | (code >> 6 * more & 0x3f));
	return out;
}

bool jdoc_unescape(const char *text, size_t len, char *out, size_t *out_len)
{
	const char *end = text + len, *start = out;

	while (text < end) {
		if (*text != '\\') {
			*out++ = *text++;
			continue;
		}
		if (text[1] != 'u') {
			*out++ = meanings[(uint8_t)text[1]];
			text += 2;
			continue;
		}

		int32_t code = code_unit(text, (size_t)(end - text));
		text += UNICODE_LEN;
		if (code >= 0xd800 && code < 0xe000) {
			int32_t low = code_unit(text, (size_t)(end - text));

			if (code >= 0xdc00 || low < 0xdc00 || low >= 0xe000)
				return false;
			code = 0x10000 + ((code & 0x3ff) << 10 | (low & 0x3ff));
			text += UNICODE_LEN;
		}
		if (code <= 0)
			return false;
		out = put_utf8(out, (uint32_t)code);
	}
	*out_len = (size_t)(out - start);
	return true;
}

void jdoc_quote(struct buf *out, const char *text, size_t len)
{
	size_t added = 0;

	buf_add_char(out, '"');
	for (size_t i = 0; i < len; i++) {
		if ((uint8_t)text[i] >= ' ' && text[i] != '"' && text[i] != '\\')
			continue;
		buf_add(out, text + added, i - added);
		added = i + 1;
		if ((uint8_t)text[i] < ' ')
			buf_printf(out, "\\u%04x", text[i]);
		else
			buf_printf(out, "\\%c", text[i]);
	}
	if (added < len)
		buf_add(out, text + added, len - added);
	buf_add_char(out, '"');
}
