#include "base/lines.h"

#include <errno.h>
#include <iconv.h>
#include <stdint.h>
#include <string.h>
#include <sys/param.h>

#include "base/alloc.h"

static const struct blank {
	const char *bytes;
	size_t len;
	char plain; /* 0 if it takes up no room */
} blanks[] = {
	{ " ", 1, ' ' },      { "\t", 1, '\t' },  { "\u00a0", 2, ' ' },
	{ "\u202f", 3, ' ' }, { "\u200b", 3, 0 }, { "\ufeff", 3, 0 },
};

/* UTF-16 is what PowerShell's ">" and Notepad's "Unicode" write. */
static char *from_utf16(const char *bytes, size_t len)
{
	size_t room = len * 2;
	AUTO_FREE char *text = xmalloc(room + 1);
	char *in = (char *)bytes, *out = text;
	iconv_t cd = iconv_open("UTF-8", "UTF-16");
	size_t r;

	if ((intptr_t)cd == -1)
		return NULL;
	r = iconv(cd, &in, &len, &out, &room);
	iconv_close(cd);
	if (r == (size_t)-1 || memchr(text, '\0', (size_t)(out - text)))
		return NULL;
	*out = '\0';
	return take_ptr(text);
}

static char *decode(const char *bytes, size_t len)
{
	if (len == 0)
		return xstrdup("");
	if (len >= 2 && (!memcmp(bytes, "\xff\xfe", 2) || !memcmp(bytes, "\xfe\xff", 2)))
		return from_utf16(bytes, len);
	return memchr(bytes, '\0', len) ? NULL : xstrndup(bytes, len);
}

int lines_open(struct lines *lines, const char *bytes, size_t len, const char *comment_marks,
	       struct error *err)
{
	char *text = decode(bytes, len);
	const char *lf = text ? strchr(text, '\n') : NULL;

	/* A tool may have added one LF to the end of a file of CR lines. */
	*lines = (struct lines){ 0, text, text, comment_marks, .has_lf_lines = lf && lf[1] };
	return text ? 0 : fail(err, EILSEQ, "not a text file; save it as UTF-8");
}

int lines_next(struct lines *lines, char **line, struct error *err)
{
	char *end;
	bool lone_cr;

	if (!*lines->rest)
		return 0;
	lines->number++;
	*line = lines->rest;
	end = *line + strcspn(*line, "\r\n");
	lines->rest = *end ? end + 1 : end;
	/* A file that was converted to CRLF twice ends its lines in CR CR LF. */
	if (*end == '\r' && lines->has_lf_lines)
		lines->rest = end + strspn(end, "\r");
	lone_cr = *end == '\r' && *lines->rest && *lines->rest != '\n';
	if (*end == '\r' && *lines->rest == '\n')
		lines->rest++;
	*end = '\0';
	if (lone_cr && lines->has_lf_lines && strpbrk(*line, lines->comment_marks))
		return fail(err, EINVAL,
			    "a carriage return stands inside this line, so \"%.*s\" may or may not "
			    "be a line of its own; delete it, or break the line there",
			    (int)MIN(strcspn(lines->rest, "\r\n"), 80), lines->rest);
	return 1;
}

void lines_locate(const struct lines *lines, const char *path, struct error *err)
{
	if (lines->number)
		error_prefix(err, "%s:%u", path, lines->number);
	else
		error_prefix(err, "%s", path);
}

void lines_close(struct lines *lines)
{
	free(take_ptr(lines->text));
}

static const struct blank *blank_at(const char *text)
{
	for (const struct blank *b = blanks; b < blanks + ARRAY_LEN(blanks); b++)
		if (*text == *b->bytes && strncmp(text, b->bytes, b->len) == 0)
			return b;
	return NULL;
}

static const struct blank *blank_before(const char *start, const char *at)
{
	for (const struct blank *b = blanks; b < blanks + ARRAY_LEN(blanks); b++)
		if ((size_t)(at - start) >= b->len && memcmp(at - b->len, b->bytes, b->len) == 0)
			return b;
	return NULL;
}

size_t blank_len(const char *text)
{
	const struct blank *b = blank_at(text);

	return b ? b->len : 0;
}

char *blanks_skip(const char *text)
{
	for (size_t len; (len = blank_len(text));)
		text += len;
	return (char *)text;
}

char *blanks_trim(char *text)
{
	char *end = text + strlen(text);

	for (const struct blank *b; (b = blank_before(text, end));)
		end -= b->len;
	*end = '\0';
	return blanks_skip(text);
}

bool blank_precedes(const char *start, const char *at)
{
	const struct blank *b;

	while ((b = blank_before(start, at)) && !b->plain)
		at -= b->len;
	return b != NULL;
}

char *blanks_copy_plain(char *out, const char *text, size_t len)
{
	for (const char *end = text + len; text < end;) {
		const struct blank *b = blank_at(text);

		if (!b) {
			*out++ = *text++;
			continue;
		}
		text += b->len;
		if (b->plain)
			*out++ = b->plain;
	}
	return out;
}

void blanks_make_plain(char *text)
{
	*blanks_copy_plain(text, text, strlen(text)) = '\0';
}
