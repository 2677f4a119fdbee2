#include "store/image/build/variables.h"

#include <fnmatch.h>
#include <string.h>

#include "base/alloc.h"
#include "base/buf.h"
#include "base/json.h"
#include "base/text.h"

#define DEPTH_MAX 32 /* of ${...} within ${...} */

struct lexer {
	const struct variables *variables;
	const char *at;
	bool quotes; /* they are special */
	int depth;
	struct error *err;
};

int variables_charge(const struct variables *variables, size_t work, struct error *err)
{
	*variables->work += work;
	return *variables->work <= VARIABLES_WORK_MAX ?
		       0 :
		       fail(err, E2BIG, "the file's variables expand to more than %u MiB in all",
			    VARIABLES_WORK_MAX >> 20);
}

static int emit(struct lexer *l, struct buf *out, const char *text, size_t len)
{
	if (out->len + len > VARIABLES_WORD_MAX)
		return fail(l->err, E2BIG, "a value is longer than %u MiB",
			    VARIABLES_WORD_MAX >> 20);
	buf_add(out, text, len);
	return variables_charge(l->variables, len, l->err);
}

static int emit_text(struct lexer *l, struct buf *out, const char *text)
{
	return emit(l, out, text, strlen(text));
}

static char *read_name(struct lexer *l)
{
	const char *start = l->at;

	if (ascii_is_digit(*l->at))
		l->at += strspn(l->at, "0123456789");
	else if (*l->at && strchr("@*#?-$!", *l->at))
		l->at++;
	else
		while (ascii_is_alnum(*l->at) || *l->at == '_')
			l->at++;
	return xstrndup(start, (size_t)(l->at - start));
}

/* Docker's patterns know * and ?, but no [...]. */
static char *to_glob(const char *pattern)
{
	AUTO_BUF struct buf glob = { 0 };

	for (const char *c = pattern; *c; c++) {
		if (*c == '[' || (*c == '\\' && c[1]))
			buf_add_char(&glob, '\\');
		c += *c == '\\' && c[1];
		buf_add_char(&glob, *c);
	}
	return buf_take(&glob);
}

static bool starts_character(const char *at)
{
	return ((unsigned char)*at & 0xc0) != 0x80;
}

/*
 * Finds the shortest or longest match at the start or end of `text`. Returns 1 with its length in
 * *found, or 0 if there is none.
 */
static int find_match(struct lexer *l, const char *glob, const char *text, bool at_end,
		      bool longest, size_t *found)
{
	const size_t len = strlen(text), cost = strlen(glob) + 1;

	if (!strpbrk(glob, "*?\\")) {
		*found = cost - 1;
		return variables_charge(l->variables, len / 64 + cost, l->err) ?:
			       at_end ? text_ends_with(text, glob) :
					text_after(text, glob) != NULL;
	}
	for (size_t i = 0; i <= len; i++) {
		const size_t n = longest ? len - i : i, cut = at_end ? len - n : n;
		AUTO_FREE char *part = xstrndup(at_end ? text + cut : text, n);
		int r = variables_charge(l->variables, (n + 1) * cost, l->err);

		*found = n;
		if (r < 0 || (starts_character(text + cut) && fnmatch(glob, part, 0) == 0))
			return r ?: 1;
	}
	return 0;
}

static int trim(struct lexer *l, const char *value, const char *pattern, char sign, struct buf *out)
{
	const bool longest = *pattern == sign;
	AUTO_FREE char *glob = to_glob(pattern + longest);
	size_t len;
	int r = find_match(l, glob, value, sign == '%', longest, &len);

	if (r <= 0)
		return r ?: emit_text(l, out, value);
	return emit(l, out, sign == '%' ? value : value + len, strlen(value) - len);
}

static int replace(struct lexer *l, const char *value, const char *pattern, const char *with,
		   bool all, struct buf *out)
{
	AUTO_FREE char *glob = to_glob(pattern);
	int r = 0;

	for (size_t len; r == 0 && *value; value += len) {
		r = starts_character(value) ? find_match(l, glob, value, false, true, &len) : 0;
		if (r > 0 && len > 0) {
			r = emit_text(l, out, with);
			if (!all)
				return r ?: emit_text(l, out, value + len);
		} else if (r >= 0) {
			r = emit(l, out, value, len = 1);
		}
	}
	return r;
}

/* NOLINTBEGIN(misc-no-recursion): DEPTH_MAX bounds the depth */
static int read_until(struct lexer *l, char stop, bool keep_escapes, struct buf *out);

/* After "${NAME/". */
static int read_replacement(struct lexer *l, const char *value, struct buf *out)
{
	AUTO_BUF struct buf pattern = { 0 }, with = { 0 };
	const bool all = *l->at == '/';

	l->at += all;
	return read_until(l, '/', true, &pattern)      ?:
		       read_until(l, '}', true, &with) ?:
		       replace(l, value, buf_str(&pattern), buf_str(&with), all, out);
}

/* After "${NAME". */
static int read_modifier(struct lexer *l, const char *name, const char *value, struct buf *out)
{
	AUTO_BUF struct buf word = { 0 };
	const bool colon = *l->at == ':', unset = !value || (colon && !*value);
	const char sign = l->at[colon];
	int r;

	if (!*name || !sign || !strchr(colon ? "-+?" : "-+?#%/}", sign))
		return fail(l->err, EINVAL, "'${%.80s%.*s' is not a substitution that Docker knows",
			    name, colon + 1, l->at);
	l->at += colon + 1;
	if (sign == '}')
		return emit_text(l, out, value ?: "");
	if (sign == '/')
		return read_replacement(l, value ?: "", out);
	r = read_until(l, '}', sign == '#' || sign == '%', &word);
	if (r < 0)
		return r;
	if (sign == '#' || sign == '%')
		return trim(l, value ?: "", buf_str(&word), sign, out);
	if (sign == '?' && unset)
		return fail(l->err, EINVAL, "%.80s: %.200s", name,
			    word.len ? word.data : "it must have a value");
	if (sign == '+')
		return emit_text(l, out, unset ? "" : buf_str(&word));
	return emit_text(l, out, unset ? buf_str(&word) : value);
}

/* After "$". */
static int read_variable(struct lexer *l, struct buf *out)
{
	const bool braces = *l->at == '{';
	AUTO_FREE char *name = NULL;
	const char *value;
	int r;

	l->at += braces;
	name = read_name(l);
	value = json_get_text(l->variables->values, name, NULL);
	if (!braces)
		return emit_text(l, out, *name ? value ?: "" : "$");
	if (++l->depth > DEPTH_MAX)
		return fail(l->err, E2BIG, "${...} is nested more than %d deep", DEPTH_MAX);
	r = read_modifier(l, name, value, out);
	l->depth--;
	return r;
}

/* After the opening quote. */
static int read_quoted(struct lexer *l, char quote, struct buf *out)
{
	const char escape = l->variables->escape;
	int r = 0;

	while (r == 0 && *l->at != quote) {
		const char *c = l->at;

		if (!*c)
			return fail(l->err, EINVAL, "a %c has no closing one", quote);
		if (quote == '"' && *c == escape && (c[1] == '"' || c[1] == '$' || c[1] == escape))
			l->at++;
		l->at++;
		r = quote == '"' && *c == '$' ? read_variable(l, out) : emit(l, out, l->at - 1, 1);
	}
	l->at += r == 0;
	return r;
}

static int read_until(struct lexer *l, char stop, bool keep_escapes, struct buf *out)
{
	int r = 0;

	while (r == 0 && *l->at != stop) {
		const char *c = l->at++;

		if (!*c)
			return fail(l->err, EINVAL, "a ${ has no %c after it", stop);
		if (*c == '$')
			r = read_variable(l, out);
		else if (l->quotes && (*c == '"' || *c == '\''))
			r = read_quoted(l, *c, out);
		else if (*c != l->variables->escape)
			r = emit(l, out, c, 1);
		else if (*l->at)
			r = keep_escapes ? emit(l, out, l->at++ - 1, 2) : emit(l, out, l->at++, 1);
	}
	l->at += r == 0 && stop;
	return r;
}
/* NOLINTEND(misc-no-recursion) */

static int expand(struct lexer *l, char **out)
{
	AUTO_BUF struct buf text = { 0 };
	int r = read_until(l, '\0', false, &text);

	if (r == 0)
		*out = buf_take(&text);
	return r;
}

int variables_expand(const struct variables *variables, const char *word, char **out,
		     struct error *err)
{
	return expand(&(struct lexer){ variables, word, .quotes = true, .err = err }, out);
}

int variables_expand_text(const struct variables *variables, const char *text, char **out,
			  struct error *err)
{
	const struct variables backslash = { variables->values, '\\', variables->work };

	return expand(&(struct lexer){ &backslash, text, .err = err }, out);
}
