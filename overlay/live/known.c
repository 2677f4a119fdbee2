#include "overlay/live/known.h"

#include <string.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/cursor.h"
#include "base/path.h"
#include "base/text.h"

#define VERSIONS_MAX 20000
#define SEEN_PER_PATH 8

static enum likeness trust_in(const struct version *v)
{
	return v->original ? LIKE_ORIGINAL : *v->id ? LIKE_COMMITTED : LIKE_SEEN;
}

enum likeness known_compare(const struct known *known, const char *path, mode_t mode,
			    const struct buf *content)
{
	enum likeness best = LIKE_NONE;

	for (struct version *v = known->v; v && v < known->v + known->n; v++) {
		if (!v->has_content || v->content.len < content->len ||
		    ((v->mode ^ mode) & (S_IFMT | S_IXUSR)) || strcmp(v->path, path) != 0 ||
		    memcmp(buf_str(&v->content), buf_str(content), content->len) != 0)
			continue;
		best = MAX(best, v->content.len > content->len ? LIKE_START : trust_in(v));
	}
	return best;
}

bool known_has_path(const struct known *known, const char *path)
{
	for (struct version *v = known->v; v && v < known->v + known->n; v++)
		if (path_below(v->path, path))
			return true;
	return false;
}

struct version *known_find(const struct known *known, const char *path, const char *id)
{
	for (struct version *v = known->v; v && v < known->v + known->n; v++)
		if (strcmp(v->id, id) == 0 && strcmp(v->path, path) == 0)
			return v;
	return NULL;
}

static void add(struct known *known, struct version version, const void *content, size_t len)
{
	if (known->n >= VERSIONS_MAX)
		return;
	version.path = xstrdup(version.path);
	version.has_content = content && known->bytes + len <= 2 * KNOWN_TOTAL_MAX;
	if (version.has_content)
		buf_add(&version.content, content, len);
	known->bytes += version.content.len;
	ARRAY_PUSH(known->v, known->n, version);
}

/* Some editors save their state every few seconds. */
static void forget_oldest(struct known *known, const char *path)
{
	size_t count = 0;

	for (size_t i = known->n; i-- > 0;) {
		struct version *v = &known->v[i];

		if (*v->id || strcmp(v->path, path) != 0 || ++count < SEEN_PER_PATH)
			continue;
		known->bytes -= v->content.len;
		free(v->path);
		buf_free(&v->content);
		memmove(v, v + 1, (--known->n - i) * sizeof(*v));
	}
}

void known_add_seen(struct known *known, const char *path, mode_t mode, const struct buf *content,
		    bool original)
{
	const struct version version = { (char *)path, .mode = mode, .original = original };

	if (known_compare(known, path, mode, content) >= trust_in(&version))
		return;
	forget_oldest(known, path);
	add(known, version, buf_str(content), content->len);
}

bool known_add_listed(struct known *known, const struct buf *listing, const char *except)
{
	struct cursor in = cursor_of(buf_str(listing), listing->len), content;

	for (const char *heading; cursor_string(&in, &heading);) {
		AUTO_FREE char *copy = xstrdup(heading);
		struct version version = { copy, .mode = 0 };
		const char *mode = strsep(&version.path, " "), *id = strsep(&version.path, " ");
		const char *age = strsep(&version.path, " "), *size = strsep(&version.path, " ");
		struct version *same;
		uint64_t len = 0;

		content = (struct cursor){ 0 };
		if (!version.path || strlen(id) >= KNOWN_ID_MAX ||
		    (text_to_u64(size, KNOWN_FILE_MAX, &len) && !cursor_sub(&in, len, &content)))
			return false;
		version.mode = (mode_t)strtoul(mode, NULL, 8);
		memcpy(version.id, id, strlen(id) + 1);
		version.current = strcmp(age, "0") == 0;
		if ((same = known_find(known, version.path, id)))
			same->current |= version.current;
		else if (!strstr(except, id))
			add(known, version, content.at, len);
	}
	return known->n < VERSIONS_MAX;
}

void known_free(struct known *known)
{
	for (struct version *v = known->v; v && v < known->v + known->n; v++) {
		free(v->path);
		buf_free(&v->content);
	}
	free(known->v);
	*known = (struct known){ 0 };
}
