#include "store/image/build/paths.h"

#include <fnmatch.h>
#include <string.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/buf.h"
#include "base/text.h"

char *paths_absolute(const char *base, const char *path)
{
	AUTO_FREE char *whole = xasprintf("%s/%s", *path == '/' ? "" : base, path);
	AUTO_BUF struct buf out = { 0 };

	for (char *rest = whole, *name; (name = strsep(&rest, "/"));) {
		if (strcmp(name, "..") == 0 && out.len)
			buf_truncate(&out,
				     (size_t)((char *)memrchr(out.data, '/', out.len) - out.data));
		else if (*name && strcmp(name, ".") != 0 && strcmp(name, "..") != 0)
			buf_printf(&out, "/%s", name);
	}
	return out.len ? buf_take(&out) : xstrdup("/");
}

const char *paths_last_name(const char *path)
{
	const char *slash = strrchr(path, '/');

	return slash ? slash + 1 : path;
}

static bool is_http(const char *source)
{
	return text_after(source, "http://") || text_after(source, "https://");
}

bool paths_is_git(const char *source)
{
	AUTO_FREE char *url = xstrndup(source, strcspn(source, "#"));

	return is_http(url) ? text_ends_with(url, ".git") :
			      text_after(url, "git://") || text_after(url, "ssh://") ||
				      (text_after(url, "git@") && strchr(url, ':'));
}

bool paths_is_url(const char *source)
{
	return is_http(source) || paths_is_git(source);
}

/* Reads the letters after + - or =, and gives their bits for all three classes. */
static mode_t read_permissions(const char **at, mode_t mode)
{
	static const char letters[] = "rwxXstugo";
	const mode_t bits[] = { 0444,
				0222,
				0111,
				S_ISDIR(mode) || (mode & 0111) ? 0111 : 0,
				S_ISUID | S_ISGID,
				S_ISVTX,
				(mode >> 6 & 7) * 0111,
				(mode >> 3 & 7) * 0111,
				(mode & 7) * 0111 };
	mode_t sum = 0;

	for (const char *letter; **at && (letter = strchr(letters, **at)); ++*at)
		sum |= bits[letter - letters];
	return sum;
}

int paths_change_mode(const char *change, mode_t mode)
{
	static const char classes[] = "ugoa";
	static const mode_t masks[] = { 04700, 02070, 01007, 07777 };
	const char *c = change;

	if (*c && !c[strspn(c, "01234567")])
		return strtoul(c, NULL, 8) > ALLPERMS ? -EINVAL : (int)strtoul(c, NULL, 8);
	do {
		mode_t who = 0;

		for (; *c && strchr(classes, *c); c++)
			who |= masks[strchr(classes, *c) - classes];
		if (!*c || !strchr("+-=", *c))
			return -EINVAL;
		for (who = who ?: ALLPERMS; *c && strchr("+-=", *c);) {
			const char sign = *c++;
			const mode_t bits = read_permissions(&c, mode) & who;

			mode = sign == '-' ? mode & ~bits :
					     (sign == '=' ? mode & ~who : mode) | bits;
		}
	} while (*c == ',' && c++);
	return *c ? -EINVAL : (int)(mode & ALLPERMS);
}

/* The length of the part of a pattern that matches one character; 0 if it is cut short. */
static size_t single_len(const char *pattern)
{
	const char *c = pattern + 1;

	if (*pattern != '[')
		return *pattern != '\\' ? 1 : *c ? 2 : 0;
	for (; *c && *c != ']'; c++)
		c += *c == '\\' && c[1];
	return *c ? (size_t)(c + 1 - pattern) : 0;
}

int patterns_add(struct strv *patterns, const char *pattern, struct error *err)
{
	const bool exception = *pattern == '!';
	const char *start = pattern + exception + strspn(pattern + exception, " \t");
	AUTO_FREE char *clean = paths_absolute("/", start);

	if (exception && !*start)
		return fail(err, EINVAL, "a ! needs a pattern after it");
	for (const char *c = clean; *c; c += single_len(c))
		if (!single_len(c))
			return fail(err, EINVAL, "'%.80s' has a [ with no ], or ends in \\",
				    pattern);
	/* A name may start with "!" too, so the first byte is kept for the sign. */
	if (clean[1] && !text_after(start, "../"))
		strv_take(patterns, xasprintf("%c%s", exception ? '!' : '/', clean + 1));
	return 0;
}

int patterns_parse(struct strv *patterns, const char *text, size_t len, unsigned int *line,
		   struct error *err)
{
	AUTO_FREE char *copy = xstrndup(text, len);
	char *rest = copy + (text_after(copy, "\xef\xbb\xbf") ? 3 : 0);
	int r = 0;

	*line = 1;
	if (memchr(text, '\0', len))
		return fail(err, EILSEQ, "it has NUL bytes, as UTF-16 has; save it as UTF-8");
	for (char *pattern; r == 0 && (pattern = strsep(&rest, "\n")); *line += r == 0) {
		for (size_t n = strlen(pattern); n && strchr(" \t\r", pattern[n - 1]); n--)
			pattern[n - 1] = '\0';
		if (*pattern != '#')
			r = patterns_add(patterns, pattern + strspn(pattern, " \t"), err);
	}
	return r;
}

char *paths_glob(const char *pattern, size_t len)
{
	AUTO_BUF struct buf glob = { 0 };

	for (size_t i = 0; i < len; i++) {
		if (pattern[i] == '!' && i > 0 && pattern[i - 1] == '[')
			buf_add_char(&glob, '\\');
		buf_add_char(&glob, pattern[i]);
	}
	return buf_take(&glob);
}

static bool matches_single(const char *pattern, size_t len, char c)
{
	if (*pattern == '[') {
		AUTO_FREE char *set = paths_glob(pattern, len);

		return fnmatch(set, (char[]){ c, '\0' }, FNM_PATHNAME) == 0;
	}
	return *pattern == '?' ? c != '/' : pattern[len - 1] == c;
}

/*
 * reached[i] tells whether the pattern so far matches the first i bytes of the path. This takes the
 * pattern's next part into account, and returns that part's length. Nothing is ever tried twice, so
 * no pattern takes more than its length times the path's.
 */
static size_t advance(bool *reached, const char *pattern, bool first, const char *path, size_t n)
{
	size_t len = single_len(pattern);
	bool earlier = false;

	if (text_after(pattern, "**")) {
		/* It is any folders, but any text at the end, and in a pattern such as "**.pyc". */
		const bool any_text = !pattern[2] || (first && pattern[2] != '/');

		for (size_t i = 0; i <= n; earlier |= reached[i++])
			reached[i] |= earlier && (any_text || path[i - 1] == '/');
		return pattern[2] == '/' ? 3 : 2;
	}
	if (*pattern == '*') {
		for (size_t i = 0; i < n; i++)
			reached[i + 1] |= reached[i] && path[i] != '/';
		return 1;
	}
	for (size_t i = n; i > 0; i--)
		reached[i] = reached[i - 1] && matches_single(pattern, len, path[i - 1]);
	reached[0] = false;
	for (size_t i = 1; *pattern == '?' && i < n; i++) { /* it takes a whole character */
		if (reached[i] && ((unsigned char)path[i] & 0xc0) == 0x80) {
			reached[i] = false;
			reached[i + 1] = true;
		}
	}
	return len;
}

/* With `partly`, it is enough that the path could go on to match. */
static bool matches(const char *pattern, const char *path, bool partly)
{
	const size_t n = strlen(path), plain = strcspn(pattern, "*?[\\");
	AUTO_FREE bool *reached = NULL;

	if (strncmp(pattern, path, MIN(n, plain)) != 0)
		return false;
	reached = xcalloc(n + 1, sizeof(*reached));
	reached[0] = true;
	for (const char *c = pattern; *c && memchr(reached, true, n + 1);) {
		c += advance(reached, c, c == pattern, path, n);
		if (partly && reached[n])
			return true;
	}
	for (size_t i = 1; i <= n; i++)
		if (reached[i] && (i == n || path[i] == '/'))
			return true;
	return false;
}

bool patterns_match(const struct strv *patterns, const char *path)
{
	for (size_t i = patterns ? patterns->n : 0; i-- > 0;)
		if (matches(patterns->v[i] + 1, path, false))
			return *patterns->v[i] != '!';
	return false;
}

bool patterns_may_except(const struct strv *patterns, const char *folder)
{
	AUTO_FREE char *inside = xasprintf("%s/", folder);

	for (size_t i = 0; i < patterns->n; i++)
		if (*patterns->v[i] == '!' && matches(patterns->v[i] + 1, inside, true))
			return true;
	return false;
}
