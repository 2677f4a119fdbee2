#include "store/image/build/dockerfile.h"

#include <string.h>

#include "base/alloc.h"
#include "base/buf.h"
#include "base/text.h"

#define SPACE DOCKERFILE_SPACE

struct reader {
	char *rest;
	unsigned int line;
};

/* Without its line ending; NULL at the end of the file. */
static char *next_line(struct reader *in)
{
	char *line = in->rest && *in->rest ? strsep(&in->rest, "\n") : NULL;

	if (!line)
		return NULL;
	in->line++;
	for (size_t len = strlen(line); len && line[len - 1] == '\r'; len--)
		line[len - 1] = '\0';
	return line;
}

static bool is_blank_or_comment(const char *line)
{
	line += strspn(line, SPACE);
	return !*line || *line == '#';
}

/* The value in "# NAME = VALUE", or NULL. */
static const char *directive_value(const char *line, const char *name)
{
	const char *c = text_after(line + strspn(line, " \t"), "#");

	c = c ? text_after_nocase(c + strspn(c, " \t"), name) : NULL;
	c = c ? text_after(c + strspn(c, " \t"), "=") : NULL;
	return c ? c + strspn(c, " \t") : NULL;
}

/* Directives count only above every other line. `syntax` and `check` mean nothing here. */
static int read_directives(struct dockerfile *file, struct reader *in, struct error *err)
{
	while (in->rest) {
		const char *escape = directive_value(in->rest, "escape");

		if (!escape && !directive_value(in->rest, "syntax") &&
		    !directive_value(in->rest, "check"))
			break;
		(void)next_line(in);
		file->line = in->line;
		if (escape && (strcspn(escape, SPACE) != 1 || !strchr("\\`", *escape)))
			return fail(err, EINVAL, "the escape character must be \\ or `");
		if (escape)
			file->escape = *escape;
	}
	return 0;
}

/* Appends a line, and tells whether the next one belongs to it. */
static bool add_line(struct buf *out, const char *line, char escape)
{
	size_t len = strlen(line);
	bool continues;

	while (len && strchr(" \t", line[len - 1]))
		len--;
	continues = len && line[len - 1] == escape && (len == 1 || line[len - 2] != escape);
	buf_add(out, line, continues ? len - 1 : strlen(line));
	return continues;
}

static char *join_lines(struct reader *in, const char *line, char escape)
{
	AUTO_BUF struct buf text = { 0 };
	const char *start;

	for (bool more = add_line(&text, line, escape); more && (line = next_line(in));)
		if (!is_blank_or_comment(line))
			more = add_line(&text, line, escape);
	while (text.len && strchr(SPACE, text.data[text.len - 1]))
		buf_truncate(&text, text.len - 1);
	start = buf_str(&text);
	return xstrdup(start + strspn(start, SPACE));
}

/* The end of the shell word at `c`, in which spaces may follow "<<". NULL if a quote stays open. */
static const char *end_of_word(const char *c)
{
	char quote = 0;

	for (; *c && (quote || !strchr(SPACE, *c)); c++) {
		if (*c == '\\' && quote != '\'' && c[1])
			c++;
		else if (*c == quote)
			quote = 0;
		else if (!quote && (*c == '"' || *c == '\''))
			quote = *c;
		else if (!quote && text_after(c, "<<"))
			c += 1 + strspn(c + 2, " \t");
	}
	return quote ? NULL : c;
}

/* Takes a word such as <<EOF, 3<<-"EOF" or << 'EOF'. */
static bool parse_marker(const char *word, struct heredoc *heredoc)
{
	const char *c = text_after(word + strspn(word, "0123456789"), "<<");
	AUTO_BUF struct buf name = { 0 };
	char quote = 0;

	if (!c || strchr(c, '<'))
		return false;
	*heredoc = (struct heredoc){ .chomp = *c == '-', .expand = true };
	c += heredoc->chomp;
	for (c += strspn(c, SPACE); *c; c++) {
		if (*c == quote || (!quote && (*c == '"' || *c == '\''))) {
			quote = (char)(quote ? 0 : *c);
			heredoc->expand = false;
			continue;
		}
		c += *c == '\\' && !quote && c[1];
		buf_add_char(&name, *c);
	}
	if (!name.len)
		return false;
	heredoc->marker = xstrdup(word);
	heredoc->name = buf_take(&name);
	return true;
}

static int read_heredoc(struct heredoc *heredoc, struct reader *in, struct error *err)
{
	AUTO_BUF struct buf text = { 0 };

	for (const char *line; (line = next_line(in)); buf_printf(&text, "%s\n", line)) {
		if (strcmp(line + (heredoc->chomp ? strspn(line, "\t") : 0), heredoc->name) != 0)
			continue;
		heredoc->text = buf_take(&text);
		return dockerfile_is_utf8(heredoc->text) ?
			       0 :
			       fail(err, EILSEQ, "the heredoc is not UTF-8; save the file as that");
	}
	return fail(err, EINVAL, "the heredoc has no end: no line below is just %.80s",
		    heredoc->name);
}

static int read_heredocs(struct instruction *it, struct reader *in, struct error *err)
{
	struct heredoc heredoc;
	int r = 0;

	for (const char *c = it->text, *end; r == 0 && *c && (end = end_of_word(c));
	     c = end + strspn(end, SPACE)) {
		AUTO_FREE char *word = xstrndup(c, (size_t)(end - c));

		if (!parse_marker(word, &heredoc))
			continue;
		ARRAY_PUSH(it->heredocs, it->n_heredocs, heredoc);
		if (it->n_heredocs > DOCKERFILE_WORDS_MAX)
			return fail(err, E2BIG, "more than %d heredocs", DOCKERFILE_WORDS_MAX);
		r = read_heredoc(&it->heredocs[it->n_heredocs - 1], in, err);
	}
	return r;
}

static bool takes_heredocs(const struct instruction *it)
{
	return !it->json && (it->keyword == KEYWORD_RUN || it->keyword == KEYWORD_COPY ||
			     it->keyword == KEYWORD_ADD);
}

/* A trigger is stored as text, with its heredocs, and parsed again by the build that uses it. */
static int read_trigger(struct instruction *it, struct reader *in, char escape, struct error *err)
{
	__attribute__((cleanup(instruction_free))) struct instruction inner = {
		.text = xstrdup(it->words.v[0]),
	};
	AUTO_BUF struct buf text = { 0 };
	int r = instruction_split(&inner, escape, err);

	if (r == 0 && (inner.keyword == KEYWORD_ONBUILD || inner.keyword == KEYWORD_FROM ||
		       inner.keyword == KEYWORD_MAINTAINER))
		return fail(err, EINVAL, "ONBUILD cannot hold FROM, MAINTAINER or ONBUILD");
	if (r == 0 && takes_heredocs(&inner))
		r = read_heredocs(&inner, in, err);
	if (r < 0)
		return r;
	buf_add_str(&text, inner.text);
	for (size_t i = 0; i < inner.n_heredocs; i++)
		buf_printf(&text, "\n%s%s", inner.heredocs[i].text, inner.heredocs[i].name);
	strv_free(&it->words);
	strv_take(&it->words, buf_take(&text));
	return 0;
}

static int read_instruction(struct dockerfile *file, struct reader *in, char *text,
			    struct error *err)
{
	struct instruction *it;
	int r;

	ARRAY_PUSH(file->v, file->n, (struct instruction){ .line = file->line, .text = text });
	it = &file->v[file->n - 1];
	if (file->n > DOCKERFILE_INSTRUCTIONS_MAX)
		return fail(err, E2BIG, "more than %d instructions", DOCKERFILE_INSTRUCTIONS_MAX);
	if (!dockerfile_is_utf8(text))
		return fail(err, EILSEQ, "the instruction is not UTF-8; save the file as that");
	r = instruction_split(it, file->escape, err);
	if (r == 0 && it->keyword == KEYWORD_ONBUILD)
		return read_trigger(it, in, file->escape, err);
	return r == 0 && takes_heredocs(it) ? read_heredocs(it, in, err) : r;
}

int dockerfile_parse(struct dockerfile *file, const char *text, size_t len, struct error *err)
{
	AUTO_FREE char *copy = NULL;
	struct reader in = { 0 };
	int r;

	*file = (struct dockerfile){ .escape = '\\' };
	if (len > DOCKERFILE_MAX)
		return fail(err, EFBIG, "it is larger than %u MiB", DOCKERFILE_MAX >> 20);
	if (memchr(text, '\0', len))
		return fail(err, EILSEQ, "it has NUL bytes, as UTF-16 has; save it as UTF-8");
	copy = xstrndup(text, len);
	if (strchr(copy, '\r') && !strchr(copy, '\n'))
		return fail(err, EILSEQ, "its lines end in CR alone; save it with LF or CRLF");
	in.rest = copy + (text_after(copy, "\xef\xbb\xbf") ? 3 : 0);
	r = read_directives(file, &in, err);
	for (const char *line; r == 0 && (line = next_line(&in));) {
		AUTO_FREE char *joined = NULL;

		if (is_blank_or_comment(line))
			continue;
		file->line = in.line;
		joined = join_lines(&in, line, file->escape);
		if (*joined)
			r = read_instruction(file, &in, take_ptr(joined), err);
	}
	if (r < 0)
		return r;
	file->line = 0;
	return file->n ? 0 : fail(err, EINVAL, "it has no instructions");
}

void dockerfile_free(struct dockerfile *file)
{
	for (size_t i = 0; i < file->n; i++)
		instruction_free(&file->v[i]);
	free(take_ptr(file->v));
	file->n = 0;
}

char *heredoc_content(const struct heredoc *heredoc)
{
	AUTO_BUF struct buf out = { 0 };

	for (const char *line = heredoc->text, *end; (end = strchr(line, '\n')); line = end + 1) {
		line += heredoc->chomp ? strspn(line, "\t") : 0;
		buf_add(&out, line, (size_t)(end + 1 - line));
	}
	return buf_take(&out);
}

bool dockerfile_is_utf8(const char *text)
{
	for (size_t left = strlen(text), len; left; left -= len, text += len)
		if (!(len = utf8_decode(text, left, NULL)))
			return false;
	return true;
}
