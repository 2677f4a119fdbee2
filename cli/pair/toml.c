#include "cli/pair/toml.h"

#include <math.h>
#include <string.h>

#include "base/alloc.h"
#include "base/json.h"
#include "base/text.h"

#define DEPTH_MAX 32

/* Each reader moves `*at` past what it has read. After a failure, `*at` is near the fault. */
static json_t *read_value(const char **at, int depth);

static bool take(const char **at, const char *word)
{
	const char *rest = text_after(*at, word);

	*at = rest ?: *at;
	return rest != NULL;
}

static void skip_blanks(const char **at)
{
	*at += strspn(*at, " \t");
}

static void skip_lines(const char **at)
{
	while (*(*at += strspn(*at, " \t\n")) == '#')
		*at += strcspn(*at, "\n");
}

static bool read_code_point(const char **at, int digits, struct buf *out)
{
	uint32_t code = 0;
	int more;

	for (; digits > 0; digits--, ++*at) {
		if (ascii_hex_value(**at) < 0)
			return false;
		code = code << 4 | (uint32_t)ascii_hex_value(**at);
	}
	more = (code > 0x7f) + (code > 0x7ff) + (code > 0xffff);
	buf_add_char(out, (char)((more ? 0xff80U >> more : 0) | code >> 6 * more));
	while (more-- > 0)
		buf_add_char(out, (char)(0x80 | (code >> 6 * more & 0x3f)));
	return code > 0 && code <= 0x10ffff;
}

static bool read_escape(const char **at, struct buf *out)
{
	static const char letters[] = "btnfre\"\\", meanings[] = "\b\t\n\f\r\033\"\\";
	const char *letter = **at ? strchr(letters, **at) : NULL;

	if (letter) {
		buf_add_char(out, meanings[letter - letters]);
		++*at;
		return true;
	}
	if (take(at, "x"))
		return read_code_point(at, 2, out);
	if (take(at, "u"))
		return read_code_point(at, 4, out);
	if (take(at, "U"))
		return read_code_point(at, 8, out);
	skip_blanks(at);
	if (**at != '\n')
		return false;
	*at += strspn(*at, " \t\n");
	return true;
}

static json_t *read_string(const char **at)
{
	const char quote = **at, three[] = { quote, quote, quote, '\0' };
	const bool long_form = take(at, three);
	AUTO_BUF struct buf text = { 0 };

	if (!long_form || **at == '\n')
		++*at;
	/* Of four or five quotes in a row, the last three end a long string. */
	while (long_form ? !text_after(*at, three) || (*at)[3] == quote : **at != quote) {
		if (!**at || (**at == '\n' && !long_form))
			return NULL;
		if (quote != '"' || !take(at, "\\"))
			buf_add_char(&text, *(*at)++);
		else if (!read_escape(at, &text))
			return NULL;
	}
	*at += long_form ? 3 : 1;
	return json_string(buf_str(&text));
}

static json_t *read_name(const char **at)
{
	const char *start = *at;

	if (**at == '"' || **at == '\'')
		return read_string(at);
	while (ascii_is_alnum(**at) || **at == '_' || **at == '-')
		++*at;
	return *at > start ? json_stringn(start, (size_t)(*at - start)) : NULL;
}

/* The table of that name, made if need be; of a list of tables, the last. Borrowed, or NULL. */
static json_t *enter(json_t *table, const char *name)
{
	json_t *child = json_object_get(table, name);

	if (!child)
		json_object_set_new(table, name, child = allocated(json_object()));
	if (json_is_array(child))
		child = json_array_get(child, json_array_size(child) - 1);
	return json_is_object(child) ? child : NULL;
}

/* Reads "a.b.c": moves `*table` to a.b, and returns "c". */
static json_t *read_key(const char **at, json_t **table, int *depth)
{
	while (*table && ++*depth <= DEPTH_MAX) {
		AUTO_JSON json_t *name = NULL;

		skip_blanks(at);
		name = read_name(at);
		skip_blanks(at);
		if (!name || !take(at, "."))
			return take_ptr(name);
		*table = enter(*table, json_string_value(name));
	}
	return NULL;
}

static bool read_pair(const char **at, json_t *table, int depth)
{
	AUTO_JSON json_t *name = read_key(at, &table, &depth);

	if (!name || json_object_get(table, json_string_value(name)) || !take(at, "="))
		return false;
	skip_blanks(at);
	return json_object_set_new(table, json_string_value(name), read_value(at, depth)) == 0;
}

/* An array or an inline table, after its opening bracket. */
static json_t *read_items(const char **at, const char *end, int depth)
{
	AUTO_JSON json_t *all = *end == ']' ? json_array() : json_object();

	for (skip_lines(at); !take(at, end); skip_lines(at)) {
		if (*end == ']' ? json_array_append_new(all, read_value(at, depth + 1)) < 0 :
				  !read_pair(at, all, depth))
			return NULL;
		skip_lines(at);
		if (!take(at, ",") && **at != *end)
			return NULL;
	}
	return take_ptr(all);
}

static json_t *read_number_or_date(const char **at)
{
	const char *start = *at;
	AUTO_BUF struct buf word = { 0 };
	const char *octal, *binary;
	json_int_t whole;
	double real;
	char *end;

	for (; ascii_is_alnum(**at) || (**at && strchr("+-.:_", **at)) ||
	       (**at == ' ' && *at > start && ascii_is_digit((*at)[1]));
	     ++*at)
		if (**at != '_')
			buf_add_char(&word, **at);
	if (!word.len)
		return NULL;
	octal = text_after(word.data, "0o");
	binary = text_after(word.data, "0b");
	whole = strtoll(octal ?: binary ?: word.data, &end, octal ? 8 : binary ? 2 : 0);
	if (!*end)
		return json_integer(whole);
	real = strtod(word.data, &end);
	if (!*end && isfinite(real))
		return json_real(real);
	return !*end || ascii_is_digit(*start) ? json_string(word.data) : NULL;
}

static json_t *read_value(const char **at, int depth)
{
	if (depth > DEPTH_MAX)
		return NULL;
	if (**at == '"' || **at == '\'')
		return read_string(at);
	if (take(at, "["))
		return read_items(at, "]", depth);
	if (take(at, "{"))
		return read_items(at, "}", depth);
	if (take(at, "true"))
		return json_true();
	return take(at, "false") ? json_false() : read_number_or_date(at);
}

/* After the first "[". Returns the table that the keys below go into, borrowed. */
static json_t *read_header(const char **at, json_t *table, int *depth)
{
	const bool in_list = take(at, "[");
	AUTO_JSON json_t *key = read_key(at, &table, depth);
	const char *name = json_string_value(key);

	if (!name || !take(at, in_list ? "]]" : "]"))
		return NULL;
	if (in_list && !json_object_get(table, name))
		json_object_set_new(table, name, json_array());
	if (in_list && json_array_append_new(json_object_get(table, name), json_object()) < 0)
		return NULL;
	return enter(table, name);
}

int toml_read(const char *text, json_t **out, struct error *err)
{
	AUTO_JSON json_t *top = json_object();
	const char *at = text;
	json_t *table = top;
	unsigned line = 1;
	int depth = 0;

	for (skip_lines(&at); *at && table; skip_lines(&at)) {
		if (take(&at, "[")) {
			depth = 0;
			table = read_header(&at, top, &depth);
		} else if (!read_pair(&at, table, depth)) {
			table = NULL;
		}
		skip_blanks(&at);
		if (!table || !strchr("#\n", *at)) {
			for (; text < at; text++)
				line += *text == '\n';
			return fail(err, EINVAL, "%u: this is not valid TOML", line);
		}
	}
	*out = take_ptr(top);
	return 0;
}

/* JSON spells texts, numbers and truth values as TOML does, but for DEL. */
static void write_scalar(struct buf *out, const json_t *value)
{
	AUTO_FREE char *text = allocated(json_dumps(value, JSON_ENCODE_ANY));

	for (const char *c = text; *c; c++)
		if (*c == 0x7f)
			buf_add_str(out, "\\u007f");
		else
			buf_add_char(out, *c);
}

static void write_value(struct buf *out, json_t *value);

static void write_pairs(struct buf *out, json_t *table, const char *between)
{
	const char *key, *gap = "";
	json_t *value;

	json_object_foreach(table, key, value) {
		AUTO_JSON json_t *name = json_string(key);

		if (json_is_null(value))
			continue;
		buf_add_str(out, gap);
		write_scalar(out, name);
		buf_add_str(out, " = ");
		write_value(out, value);
		gap = between;
	}
}

static void write_value(struct buf *out, json_t *value)
{
	json_t *item;
	size_t i;

	if (json_is_object(value)) {
		buf_add_char(out, '{');
		write_pairs(out, value, ", ");
		buf_add_char(out, '}');
	} else if (json_is_array(value)) {
		buf_add_char(out, '[');
		json_array_foreach(value, i, item) {
			buf_add_str(out, i ? ", " : "");
			write_value(out, item);
		}
		buf_add_char(out, ']');
	} else {
		write_scalar(out, value);
	}
}

void toml_write(struct buf *out, json_t *table)
{
	write_pairs(out, table, "\n");
	buf_add_char(out, '\n');
}
