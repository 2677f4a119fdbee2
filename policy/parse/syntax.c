#include "policy/parse/syntax.h"

#include <string.h>

#include "base/alloc.h"
#include "base/buf.h"
#include "base/lines.h"
#include "base/text.h"

#define HEX_DIGITS "0123456789abcdefABCDEF"

/* Word processors and chat windows turn straight quotes into the curved ones. */
static const struct quote {
	const char *open, *close;
	bool escapes;
} quotes[] = {
	{ "\"", "\"", true },
	{ "'", "'", false },
	{ "\u201c", "\u201d", false },
	{ "\u2018", "\u2019", false },
};

static bool is_at(const char *text, const char *what)
{
	return *text == *what && strncmp(text, what, strlen(what)) == 0;
}

char *syntax_trim(char *text)
{
	return blanks_trim(text);
}

static const struct quote *quote_at(const char *text)
{
	for (size_t i = 0; i < ARRAY_LEN(quotes); i++)
		if (is_at(text, quotes[i].open))
			return &quotes[i];
	return NULL;
}

/* Where the quote that opens at `text` closes, or NULL. */
static const char *find_close(const char *text, const struct quote *q)
{
	for (const char *c = text + strlen(q->open); *c; c++) {
		if (is_at(c, q->close))
			return c;
		if (q->escapes && c[0] == '\\' && c[1])
			c++;
	}
	return NULL;
}

/* Walks the bytes that are outside quotes. A quote opens only at the start of a word. */
struct scan {
	const char *start, *at;
	bool unclosed[ARRAY_LEN(quotes)]; /* so that no line is searched to its end twice */
};

static const char *scan_next(struct scan *s)
{
	const struct quote *q;

	while ((q = quote_at(s->at)) && !s->unclosed[q - quotes] &&
	       (s->at == s->start || strchr(",=>:", s->at[-1]) ||
		blank_precedes(s->start, s->at))) {
		const char *close = find_close(s->at, q);

		if (close)
			s->at = close + strlen(q->close);
		else
			s->unclosed[q - quotes] = true;
	}
	return *s->at ? s->at++ : NULL;
}

const char *syntax_find(const char *text, const char *what)
{
	struct scan s = { .start = text, .at = text };
	const char *c;

	while ((c = scan_next(&s)) && !is_at(c, what))
		;
	return c;
}

char *syntax_cut_comment(char *text, bool free_text)
{
	struct scan s = { .start = text, .at = text };
	const char *first = blanks_skip(text);

	for (const char *c; (c = scan_next(&s));) {
		bool lone = c[1] == '\0' || blank_len(c + 1);

		if (!strchr(";#", *c) || !blank_precedes(text, c))
			continue;
		/* "hide = #notes#" names a file; as a comment it would clear the list. */
		if (*c == ';' || (*c == '#' && (lone || (!free_text && c != first)))) {
			text[c - text] = '\0';
			break;
		}
	}
	return syntax_trim(text);
}

char *syntax_plain_blanks(const char *text)
{
	struct scan s = { .start = text, .at = text };
	char *plain = xmalloc(strlen(text) + 1), *out = plain;

	for (const char *c; (c = scan_next(&s));) {
		if (!blank_len(c))
			continue;
		out = mempcpy(out, text, (size_t)(c - text));
		out = blanks_copy_plain(out, c, blank_len(c));
		text = c + blank_len(c);
	}
	memcpy(out, text, strlen(text) + 1);
	return plain;
}

bool syntax_is_quoted(const char *text)
{
	const struct quote *q = quote_at(text);
	const char *close = q ? find_close(text, q) : NULL;

	return close && close[strlen(q->close)] == '\0';
}

bool syntax_is_empty(const char *text)
{
	const struct quote *q = quote_at(text);

	return !*text || (q && strcmp(text + strlen(q->open), q->close) == 0);
}

static void push_item(struct strv *out, const char *from, const char *to)
{
	AUTO_FREE char *copy = xstrndup(from, (size_t)(to - from));
	const char *item = syntax_trim(copy);

	if (*item)
		strv_push(out, item);
}

void syntax_split_paths(const char *text, struct strv *out)
{
	struct scan s = { .start = text, .at = text };

	for (const char *c; (c = scan_next(&s));) {
		if (*c == ',') {
			push_item(out, text, c);
			text = c + 1;
		}
	}
	push_item(out, text, s.at);
}

static size_t quote_mark_len(const char *text)
{
	for (size_t i = 0; i < ARRAY_LEN(quotes); i++)
		if (is_at(text, quotes[i].open) || is_at(text, quotes[i].close))
			return strlen(quotes[i].open);
	return 0;
}

void syntax_split_words(const char *text, struct strv *out)
{
	AUTO_FREE char *plain = xstrdup(text);
	char *rest = plain;

	for (char *c = plain; *c; c++)
		memset(c, ' ', quote_mark_len(c));
	for (char *word; (word = strsep(&rest, ","));)
		push_item(out, word, word + strlen(word));
}

/* Reads the escape at `*at`, and moves past it. An unknown one is a plain backslash. */
static char unescape(const char **at)
{
	static const char names[] = "\\\"nt", bytes[] = "\\\"\n\t";
	const char *c = *at, *name = strchr(names, c[1]);

	if (name) {
		*at += 2;
		return bytes[name - names];
	}
	if (c[1] == 'x' && c[2] && c[3] && strchr(HEX_DIGITS, c[2]) && strchr(HEX_DIGITS, c[3])) {
		*at += 4;
		return (char)strtoul((char[]){ c[2], c[3], '\0' }, NULL, 16);
	}
	return *(*at)++;
}

int syntax_unquote(const char *text, char **out, struct error *err)
{
	AUTO_FREE char *copy = xstrdup(text);
	const char *c = syntax_trim(copy), *close;
	const struct quote *q = quote_at(c);
	size_t len = 0;

	if (!q) {
		*out = xstrdup(c);
		return 0;
	}
	close = find_close(c, q);
	if (!close)
		return fail(err, EINVAL, "the quote in %.80s is not closed", c);
	if (close[strlen(q->close)])
		return fail(err, EINVAL, "text follows the closing quote in %.80s", c);
	for (c += strlen(q->open); c < close; len++) {
		if (q->escapes && *c == '\\')
			copy[len] = unescape(&c);
		else
			copy[len] = *c++;
		if (!copy[len])
			return fail(err, EINVAL, "a value cannot hold \\x00");
	}
	*out = xstrndup(copy, len);
	return 0;
}

/* The length of the valid UTF-8 character at `text`; 0 if there is none. */
static size_t char_len(const char *text)
{
	return utf8_decode(text, strnlen(text, 4), NULL);
}

bool syntax_is_utf8(const char *text)
{
	while (*text && char_len(text))
		text += char_len(text);
	return !*text;
}

/* Control characters, and those that look like a blank: U+00A0, U+2000 to U+207F, U+FEFF. */
static bool needs_escape(const char *text)
{
	const unsigned char *c = (const unsigned char *)text;

	return *c < ' ' || *c == 0x7f || !char_len(text) || (c[0] == 0xc2 && c[1] <= 0xa0) ||
	       (c[0] == 0xe2 && c[1] <= 0x81) || is_at(text, "\ufeff");
}

int syntax_check_word(const char *text, struct error *err)
{
	for (const char *c = text; *c; c += char_len(c))
		if (*c == '\\' || needs_escape(c))
			return fail(
				err, EINVAL,
				"\"%.80s\" has a backslash or a special character; put * for it",
				text);
	return 0;
}

char *syntax_quote(const char *text)
{
	struct buf out = { 0 };
	bool plain = *text && !strpbrk(text, " \"',;#$[") && !strstr(text, "->");

	buf_add_str(&out, "\"");
	for (const char *c = text; *c;) {
		if (needs_escape(c)) {
			buf_printf(&out, "\\x%02x", (unsigned char)*c++);
			plain = false;
			continue;
		}
		if (*c == '"' || *c == '\\')
			buf_add_str(&out, "\\");
		buf_add(&out, c, char_len(c));
		c += char_len(c);
	}
	buf_add_str(&out, "\"");
	if (!plain)
		return buf_take(&out);
	buf_free(&out);
	return xstrdup(text);
}
