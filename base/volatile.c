#include "base/volatile.h"

#include <string.h>
#include <strings.h>

#include "base/text.h"

#define DIGITS "0123456789"
#define DIGEST_MIN 16

/* The value that follows one of these and a ":" or "=" says nothing about the request. */
static const char *const keys[] = {
	"request_id", "request-id", "requestid", "trace_id",	   "traceid",
	"span_id",    "nonce",	    "timestamp", "correlation_id", "idempotency_key",
	"chunk_id",   "cch",	    "_",	 "duration_ms",	   "wall_time_seconds",
};

/* A number with a point after one of these is a kernel's version, or how long something took. */
static const char *const labels[] = { "Linux", "time" };

static const char days_and_months[] = "Mon Tue Wed Thu Fri Sat Sun Jan Feb Mar Apr May Jun Jul Aug "
				      "Sep Oct Nov Dec ";

static bool is_among(const char *word, const char *const *list, size_t n)
{
	for (size_t i = 0; i < n; i++)
		if (strcasecmp(word, list[i]) == 0)
			return true;
	return false;
}

/* How much of @text fits @shape, in which 9 is a digit and x a hexadecimal one: all or nothing. */
static size_t fit(const char *text, const char *shape)
{
	size_t n = 0;

	for (; shape[n]; n++)
		if (shape[n] == '9' ? !ascii_is_digit(text[n]) :
		    shape[n] == 'x' ? ascii_hex_value(text[n]) < 0 :
				      text[n] != shape[n])
			return 0;
	return n;
}

static size_t fraction(const char *text)
{
	return fit(text, ".9") ? 1 + strspn(text + 1, DIGITS) : 0;
}

/* The length of the time or duration that @text starts with, or 0. */
static size_t time_at(const char *text)
{
	size_t digits = strspn(text, DIGITS), n;

	if ((n = fit(text, "9999-99-99") ?: fit(text, "99999999T999999")))
		return n;
	if ((n = fit(text, "99:99:99") ?: fit(text, "99:99")))
		return n + fraction(text + n);
	n = digits + fraction(text + digits);
	if (*text == '1' && (digits == 10 || digits == 13 || digits == 16 || digits == 19))
		return n; /* since 1970 */
	if (digits && (strcmp(text + n, "ms") == 0 || (n > digits && strcmp(text + n, "s") == 0)))
		return n;
	return 0;
}

static void add_word(const struct volatile_filter *f, struct buf *out)
{
	for (const char *at = f->word; *at;) {
		size_t hex = strspn(at, DIGITS "abcdefABCDEF");
		size_t n = hex ? fit(at, "xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx") : 0;

		if (!n && hex >= DIGEST_MIN && !f->keep_digests && strspn(at, DIGITS) < hex)
			n = hex;
		if (!n && hex && (n = time_at(at)) < hex)
			n = 0;
		if (n)
			buf_add_char(out, '#');
		else
			buf_add(out, at, n = MAX(hex, 1));
		at += n;
	}
}

static void end_word(struct volatile_filter *f, struct buf *out)
{
	const char *word = f->word, *name = NULL;
	size_t digits;
	bool date;

	f->word[f->len] = '\0';
	digits = strspn(word, DIGITS);
	if (f->len == 3)
		name = strstr(days_and_months, word);
	date = name || (f->after == AFTER_DATE && digits == f->len && digits <= 4);
	if (date || f->after == AFTER_KEY_AND_SIGN ||
	    (f->after == AFTER_LABEL && digits && word[digits] == '.'))
		buf_add_char(out, '#');
	else
		add_word(f, out);
	f->after = date					     ? AFTER_DATE :
		   is_among(word, keys, ARRAY_LEN(keys))     ? AFTER_KEY :
		   is_among(word, labels, ARRAY_LEN(labels)) ? AFTER_LABEL :
							       AFTER_OTHER;
	f->len = 0;
}

static bool continues_word(const struct volatile_filter *f, char c)
{
	if (ascii_is_alnum(c) || c == '-' || c == '_')
		return true;
	return (c == '.' || c == ':') && f->len > 0 && ascii_is_digit(f->word[f->len - 1]);
}

/* Quotes and their escapes may stand between a key and its value, as in JSON within JSON. */
static void add_separator(struct volatile_filter *f, char c, struct buf *out)
{
	bool sign = c == ':' || c == '=';

	if (sign && f->after == AFTER_KEY)
		f->after = AFTER_KEY_AND_SIGN;
	else if (!sign && c != ' ' && c != '"' && c != '\\' &&
		 !(c == ',' && f->after == AFTER_DATE))
		f->after = AFTER_OTHER;
	if (c != ' ' || f->after != AFTER_DATE) /* days of the month are padded */
		buf_add_char(out, c);
}

void volatile_filter_feed(struct volatile_filter *f, const char *data, size_t len, struct buf *out)
{
	for (size_t i = 0; i < len; i++) {
		bool in_word = continues_word(f, data[i]);

		if (f->len == VOLATILE_WORD_MAX || (f->len > 0 && !in_word))
			end_word(f, out);
		if (in_word)
			f->word[f->len++] = data[i];
		else
			add_separator(f, data[i], out);
	}
	if (len == 0 && f->len > 0)
		end_word(f, out);
}
