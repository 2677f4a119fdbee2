#include "policy/decide/url_path.h"

#include <string.h>

#include "base/text.h"

static bool is_unreserved(int c)
{
	return ascii_is_alnum(c) || c == '-' || c == '.' || c == '_' || c == '~';
}

int url_escape_at(const char *text, size_t left)
{
	int high, low;

	if (left < 3 || *text != '%')
		return -1;
	high = ascii_hex_value(text[1]);
	low = ascii_hex_value(text[2]);
	return high < 0 || low < 0 ? -1 : high << 4 | low;
}

static char *put_escape(char *out, int c)
{
	static const char digits[] = "0123456789ABCDEF";

	*out++ = '%';
	*out++ = digits[c >> 4];
	*out++ = digits[c & 15];
	return out;
}

/* A reserved character may mean something else than its escape, so each stays as it came. */
static const char *respell(struct buf *sent, const char *text, size_t len)
{
	char *start = buf_reserve(sent, 3 * len), *out = start;

	for (size_t i = 0; i < len; i++) {
		int escaped = url_escape_at(text + i, len - i);
		int c = escaped < 0 ? (unsigned char)text[i] : escaped;

		if (c < ' ' || c == 0x7f)
			return "the path holds a control character";
		if (escaped < 0 && (c == ' ' || c == '#' || c == '?' || c == '\\'))
			return "the path holds a space, a \"#\" or a backslash";
		if (escaped < 0 ? c < 0x80 && c != '%' : is_unreserved(c))
			*out++ = (char)c;
		else
			out = put_escape(out, c);
		i += escaped < 0 ? 0 : 2;
	}
	buf_commit(sent, (size_t)(out - start));
	return NULL;
}

/* RFC 3986, 5.2.4, in place. Also drops empty first segments: "//a/b" may be read as a host. */
static void remove_dot_segments(struct buf *path)
{
	char *start = path->data, *out = start;

	for (const char *in = start, *end; *in; in = end) {
		size_t len;
		bool here, up;

		end = strchrnul(in + 1, '/');
		len = (size_t)(end - in);
		here = len == 2 && in[1] == '.';
		up = len == 3 && in[1] == '.' && in[2] == '.';
		if (up)
			out = memrchr(start, '/', (size_t)(out - start)) ?: start;
		if (!here && !up && (len > 1 || out > start))
			out = (char *)memmove(out, in, len) + len;
		else if (!*end)
			*out++ = '/';
	}
	buf_truncate(path, (size_t)(out - start));
}

/* In place. Leaves the escapes of the characters in `but`, and of NUL. */
static void unescape(struct buf *path, const char *but)
{
	size_t kept = 0;

	for (size_t i = 0; i < path->len; i++) {
		int c = url_escape_at(path->data + i, path->len - i);

		if (c < 0 || strchr(but, c)) {
			path->data[kept++] = path->data[i];
		} else {
			path->data[kept++] = (char)c;
			i += 2;
		}
	}
	buf_truncate(path, kept);
}

/* In place. False if a segment turns out to be "." or "..". */
static bool loosen(struct buf *path)
{
	char *out = path->data;

	for (const char *in = path->data, *end; *in; in = end) {
		size_t len = strcspn(++in, "/\\;"), dots = 0;

		end = in + len + strcspn(in + len, "/\\");
		for (; len > 0 && (in[len - 1] == '.' || in[len - 1] == ' '); len--)
			dots += in[len - 1] == '.';
		if (len == 0 && (dots == 1 || dots == 2))
			return false;
		if (len > 0)
			*out++ = '/';
		for (size_t i = 0; i < len; i++)
			*out++ = (char)ascii_lower(in[i]);
	}
	buf_truncate(path, MAX((size_t)(out - path->data), 1));
	return true;
}

const char *url_path_parse(struct url_path *path, const char *text, size_t len)
{
	const char *why;

	buf_truncate(&path->sent, 0);
	buf_truncate(&path->strict, 0);
	buf_truncate(&path->loose, 0);
	if (len == 0 || *text != '/')
		return "the path does not start with \"/\"";
	if (len > URL_PATH_MAX)
		return "the path is too long";
	why = respell(&path->sent, text, len);
	if (why) {
		buf_commit(&path->sent, 0); /* puts its NUL back */
		return why;
	}
	remove_dot_segments(&path->sent);
	buf_add(&path->strict, path->sent.data, path->sent.len);
	buf_add(&path->loose, path->sent.data, path->sent.len);
	if (strchr(path->sent.data, '%')) {
		unescape(&path->strict, "/%");
		unescape(&path->loose, "");
		unescape(&path->loose, "");
	}
	return loosen(&path->loose) ? NULL : "the path hides a \".\" or \"..\" segment";
}

void url_path_free(struct url_path *path)
{
	buf_free(&path->sent);
	buf_free(&path->strict);
	buf_free(&path->loose);
}
