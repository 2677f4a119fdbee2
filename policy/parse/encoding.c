#include "policy/parse/encoding.h"

#include <iconv.h>
#include <stdint.h>
#include <string.h>

#include "base/alloc.h"
#include "base/cleanup.h"

/* No replacement is longer than what it replaces. */
static const struct {
	const char *from, *to;
} replacements[] = {
	{ "\r\n", "\n" },  { "\r", "\n" }, { "\u00a0", " " }, /* no-break space */
	{ "\u202f", " " },				      /* narrow no-break space */
	{ "\u200b", "" },				      /* zero-width space */
	{ "\ufeff", "" }, /* byte order mark; also mid-file, after cat(1) */
};

/* What PowerShell's ">" and Notepad's "Unicode" write. */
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

static void replace_in_place(char *text)
{
	char *out = text;

	for (const char *c = text; *c;) {
		size_t i = 0;

		while (i < ARRAY_LEN(replacements) &&
		       (*c != *replacements[i].from ||
			strncmp(c, replacements[i].from, strlen(replacements[i].from)) != 0))
			i++;
		if (i == ARRAY_LEN(replacements)) {
			*out++ = *c++;
			continue;
		}
		c += strlen(replacements[i].from);
		out = mempcpy(out, replacements[i].to, strlen(replacements[i].to));
	}
	*out = '\0';
}

char *encoding_normalise(const char *bytes, size_t len)
{
	char *text = NULL;

	if (len == 0)
		return xstrdup("");
	if (len >= 2 && (!memcmp(bytes, "\xff\xfe", 2) || !memcmp(bytes, "\xfe\xff", 2)))
		text = from_utf16(bytes, len);
	else if (!memchr(bytes, '\0', len))
		text = xstrndup(bytes, len);
	if (text)
		replace_in_place(text);
	return text;
}
