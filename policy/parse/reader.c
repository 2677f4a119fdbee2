/*
 * inih decides what is a comment, a key and a syntax error. As distributions build it, it also
 * cuts lines at 200 bytes and section names at 49, joins an indented line to the key above, takes
 * a ";" inside quotes for a comment, and passes over a section with no keys. So it is fed the
 * unindented start of each line, and values and section names are taken from the whole line here.
 */
#include "policy/parse/reader.h"

#include <ini.h>
#include <stdio.h>
#include <string.h>

#include "base/lines.h"

struct reader {
	struct lines lines;
	char *line; /* the one that inih is looking at */
	bool indented;
	bool unanswered; /* it is no comment, and inih has not called it a key */
	int result;
	reader_fn *fn;
	void *arg;
	struct error *err;
};

static int take_header(struct reader *r)
{
	char *close = strchr(r->line, ']');
	const char *after;

	if (!close)
		return fail(r->err, EINVAL, "the section name lacks its \"]\"");
	*close = '\0';
	after = blanks_trim(close + 1);
	if (*after && !strchr(";#", *after))
		return fail(r->err, EINVAL, "text follows the section name; give it its own line");
	return r->fn(&(struct reader_line){ r->lines.number, .section = blanks_trim(r->line + 1) },
		     r->arg, r->err);
}

static int not_a_key(const struct reader *r)
{
	return fail(r->err, EINVAL, "expected KEY = VALUE or [SECTION]%s",
		    r->indented ? "; a value does not continue on the next line: repeat its key" :
				  "");
}

static char *feed_line(char *out, int size, void *arg)
{
	struct reader *r = arg;
	char *line = NULL;
	int more;

	if (r->unanswered)
		r->result = not_a_key(r);
	more = r->result < 0 ? r->result : lines_next(&r->lines, &line, r->err);
	if (more <= 0) {
		r->result = more;
		return NULL;
	}
	r->line = blanks_trim(line);
	r->indented = blank_precedes(line, r->line);
	if (*r->line == '[') {
		blanks_make_plain(r->line);
		r->result = take_header(r);
		*r->line = '\0';
	}
	r->unanswered = *r->line && !strchr(";#", *r->line);
	(void)snprintf(out, (size_t)size, "%.*s\n", size - 3, r->line);
	blanks_make_plain(out);
	return out;
}

static int take_key(void *arg, const char *section, const char *key, const char *cut_value)
{
	struct reader *r = arg;
	char *sign = strpbrk(r->line, "=:");

	/* A key has no dot: this is "b.test:443" below "allow = a.test". */
	if (!key || !*key || !cut_value || !sign || (*sign == ':' && strchr(key, '.')))
		return 1;
	r->unanswered = false;
	r->result = r->fn(&(struct reader_line){ r->lines.number, NULL, key, sign + 1 }, r->arg,
			  r->err);
	return 1;
}

int reader_parse(const char *bytes, size_t len, reader_fn *fn, void *arg, unsigned *line,
		 struct error *err)
{
	struct reader r = { .fn = fn, .arg = arg, .err = err };

	r.result = lines_open(&r.lines, bytes, len, ";#", err);
	if (ini_parse_stream(feed_line, &r, take_key, &r) != 0 && r.result == 0)
		r.result = not_a_key(&r);
	*line = r.lines.number;
	lines_close(&r.lines);
	return r.result;
}
