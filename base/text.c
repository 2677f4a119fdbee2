#include "base/text.h"

#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "base/buf.h"

int ascii_hex_value(int c)
{
	c = ascii_lower(c);
	if (ascii_is_digit(c))
		return c - '0';
	return c >= 'a' && c <= 'f' ? c - 'a' + 10 : -1;
}

const char *text_after_nocase(const char *text, const char *prefix)
{
	for (; *prefix; text++, prefix++)
		if (ascii_lower(*text) != ascii_lower(*prefix))
			return NULL;
	return text;
}

const char *text_after(const char *text, const char *prefix)
{
	size_t len = strlen(prefix);

	return strncmp(text, prefix, len) == 0 ? text + len : NULL;
}

bool text_ends_with(const char *text, const char *suffix)
{
	size_t len = strlen(text), suffix_len = strlen(suffix);

	return len >= suffix_len && strcmp(text + len - suffix_len, suffix) == 0;
}

/* Only the latest star is ever tried again, so the cost is at most the product of the lengths. */
bool text_glob_n(const char *pattern, size_t pattern_len, const char *text, size_t len)
{
	const char *pattern_end = pattern + pattern_len, *end = text + len;
	const char *star = NULL, *retry = NULL;

	while (text < end) {
		if (pattern < pattern_end && *pattern == '*') {
			star = ++pattern;
			retry = text;
		} else if (pattern < pattern_end && *pattern == *text) {
			pattern++;
			text++;
		} else if (star) {
			pattern = star;
			text = ++retry;
		} else {
			return false;
		}
	}
	while (pattern < pattern_end && *pattern == '*')
		pattern++;
	return pattern == pattern_end;
}

bool text_glob(const char *pattern, const char *text)
{
	return text_glob_n(pattern, strlen(pattern), text, strlen(text));
}

bool text_glob_any(const char *const *patterns, const char *text)
{
	for (; *patterns; patterns++)
		if (text_glob(*patterns, text))
			return true;
	return false;
}

bool text_to_u64(const char *text, uint64_t max, uint64_t *out)
{
	uint64_t value = 0;

	do {
		if (!ascii_is_digit(*text) || __builtin_mul_overflow(value, 10, &value) ||
		    __builtin_add_overflow(value, *text - '0', &value) || value > max)
			return false;
	} while (*++text);
	*out = value;
	return true;
}

const char *text_from_u64(uint64_t number, char room[static TEXT_U64_SIZE])
{
	char *at = room + TEXT_U64_SIZE;

	*--at = '\0';
	do
		*--at = (char)('0' + number % 10);
	while ((number /= 10) > 0);
	return at;
}

size_t utf8_decode(const void *bytes, size_t len, uint32_t *code)
{
	static const uint32_t least[] = { 0, 0, 0x80, 0x800, 0x10000 };
	const uint8_t *in = bytes;
	uint32_t value;
	size_t n;

	if (len == 0 || (in[0] & 0xc0) == 0x80 || in[0] > 0xf4)
		return 0;
	n = 1 + (in[0] >= 0xc0) + (in[0] >= 0xe0) + (in[0] >= 0xf0);
	if (n > len)
		return 0;
	value = n == 1 ? in[0] : in[0] & (0x7fU >> n);
	for (size_t i = 1; i < n; i++) {
		if ((in[i] & 0xc0) != 0x80)
			return 0;
		value = value << 6 | (in[i] & 0x3f);
	}
	if (value < least[n] || value > 0x10ffff || (value >= 0xd800 && value <= 0xdfff))
		return 0;
	if (code)
		*code = value;
	return n;
}

static bool is_shown(uint32_t code)
{
	static const struct {
		uint32_t first, last;
	} hidden[] = {
		{ 0x00, 0x1f },	      /* C0 controls */
		{ 0x7f, 0x9f },	      /* DEL and C1 controls */
		{ 0x61c, 0x61c },     /* Arabic letter mark */
		{ 0x200b, 0x200f },   /* zero-width and direction marks */
		{ 0x2028, 0x202e },   /* line breaks and direction overrides */
		{ 0x2060, 0x2069 },   /* invisible operators and direction isolates */
		{ 0xfeff, 0xfeff },   /* byte order mark */
		{ 0xe0000, 0xe007f }, /* tags */
	};

	for (size_t i = 0; i < ARRAY_LEN(hidden) && code >= hidden[i].first; i++)
		if (code <= hidden[i].last)
			return false;
	return true;
}

char *text_escape(const void *bytes, size_t len)
{
	const uint8_t *in = bytes;
	struct buf out = { 0 };

	for (size_t i = 0, n; i < len; i += n) {
		uint32_t code;

		n = utf8_decode(in + i, len - i, &code);
		if (n && is_shown(code)) {
			buf_add(&out, in + i, n);
		} else {
			buf_printf(&out, "\\x%02x", in[i]);
			n = 1;
		}
	}
	return buf_take(&out);
}

char *text_shell_quote(const char *word)
{
	struct buf out = { 0 };
	const char *c = word;

	while (*c && (ascii_is_alnum(*c) || strchr("@%+=:,./_-", *c)))
		c++;
	if (*word && !*c)
		return xstrdup(word);

	buf_add_char(&out, '\'');
	for (c = word; *c; c++) {
		if (*c == '\'')
			buf_add_str(&out, "'\\''");
		else
			buf_add_char(&out, *c);
	}
	buf_add_char(&out, '\'');
	return buf_take(&out);
}

void say(const char *format, ...)
{
	AUTO_FREE char *text = NULL, *safe = NULL;
	va_list args;

	va_start(args, format);
	text = xvasprintf(format, args);
	va_end(args);
	safe = text_escape(text, strlen(text));
	fprintf(stderr, "agentrun: %s\n", safe);
}
