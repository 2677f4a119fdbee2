/* The format is that of gitformat-index(5), in versions 2 to 4. */
#include "overlay/git/index_file.h"

#include <endian.h>
#include <sha1.h>
#include <string.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/cursor.h"
#include "base/path.h"

#define SIGNATURE 0x44495243 /* "DIRC" */
#define STAT_SIZE 40
#define BEFORE_MODE 24
#define FLAG_LENGTH 0xfff
#define FLAG_EXTENDED 0x4000
#define EXTENDED_SKIP_WORKTREE 0x4000
#define VERSION_EXTENDED 3
#define VERSION_PREFIXED 4
#define ALIGNMENT 8
#define TAIL 128 /* bytes at the end, in which git looks for EOIE */

struct entry {
	struct cursor stat, name; /* as they are stored; the name has its NUL but no padding */
	uint16_t flags, extended;
	struct buf path; /* in version 4 the next one is told as an edit of it */
};

static bool read_heading(struct cursor *in, uint32_t *version, uint32_t *count)
{
	uint32_t signature;

	return cursor_be32(in, &signature) && cursor_be32(in, version) && cursor_be32(in, count) &&
	       signature == SIGNATURE && *version <= VERSION_PREFIXED;
}

static bool read_varint(struct cursor *in, size_t max, size_t *value)
{
	uint8_t byte;

	for (*value = 0; *value <= max && cursor_u8(in, &byte); *value = (*value + 1) << 7) {
		*value += byte & 0x7f;
		if (!(byte & 0x80))
			return *value <= max;
	}
	return false;
}

static size_t padding(uint32_t version, const struct entry *e)
{
	const size_t len = e->stat.left + (e->flags & FLAG_EXTENDED ? 4 : 2) + e->name.left;

	return version == VERSION_PREFIXED ? 0 : -len % ALIGNMENT;
}

static bool read_entry(struct cursor *in, uint32_t version, size_t id_size, struct entry *e)
{
	size_t dropped = e->path.len;
	const char *rest;

	e->extended = 0;
	if (!cursor_sub(in, STAT_SIZE + id_size, &e->stat) || !cursor_be16(in, &e->flags) ||
	    ((e->flags & FLAG_EXTENDED) && !cursor_be16(in, &e->extended)))
		return false;
	e->name = *in;
	if ((version == VERSION_PREFIXED && !read_varint(in, e->path.len, &dropped)) ||
	    !cursor_string(in, &rest))
		return false;
	e->name.left -= in->left;
	buf_truncate(&e->path, e->path.len - dropped);
	buf_add_str(&e->path, rest);
	return cursor_skip(in, padding(version, e));
}

static void write_entry(struct buf *out, uint32_t version, const struct entry *e)
{
	const uint16_t flags[] = { htobe16(e->flags), htobe16(e->extended) };

	buf_add(out, e->stat.at, e->stat.left);
	buf_add(out, flags, e->flags & FLAG_EXTENDED ? sizeof(flags) : sizeof(*flags));
	buf_add(out, e->name.at, e->name.left);
	buf_add(out, (char[ALIGNMENT]){ 0 }, padding(version, e));
}

static void mark(struct entry *e, const struct strv *paths, struct strv *tracked)
{
	for (size_t i = 0; i < paths->n; i++) {
		if (!path_below(buf_str(&e->path), paths->v[i]))
			continue;
		e->flags |= FLAG_EXTENDED;
		e->extended |= EXTENDED_SKIP_WORKTREE;
		if (!strv_contains(tracked, paths->v[i]))
			strv_push(tracked, paths->v[i]);
	}
}

/* Git can do without an extension whose name is in capitals. Most of those hold offsets or times.
 */
static bool copy_extensions(struct cursor *in, struct buf *out)
{
	while (cursor_left(in) > SHA1_DIGEST_LENGTH) {
		const uint8_t *name = in->at;
		uint32_t len;

		if (!cursor_skip(in, 4) || !cursor_be32(in, &len) || !cursor_skip(in, len) ||
		    *name < 'A' || *name > 'Z')
			return false;
		if (memcmp(name, "TREE", 4) == 0)
			buf_add(out, name, (size_t)(in->at - name));
	}
	return cursor_left(in) == SHA1_DIGEST_LENGTH;
}

int git_index_skip_paths(const struct buf *index, const struct strv *paths, struct buf *out,
			 struct strv *tracked)
{
	struct cursor in = cursor_of(index->data, index->len);
	uint8_t digest[SHA1_DIGEST_LENGTH];
	uint32_t version, count;
	struct entry e = { 0 };
	SHA1_CTX hash;

	if (!read_heading(&in, &version, &count))
		return -EBADMSG;
	buf_add(out,
		(uint32_t[]){ htobe32(SIGNATURE), htobe32(MAX(version, VERSION_EXTENDED)),
			      htobe32(count) },
		3 * sizeof(uint32_t));
	for (; count && read_entry(&in, version, SHA1_DIGEST_LENGTH, &e); count--) {
		mark(&e, paths, tracked);
		write_entry(out, version, &e);
	}
	buf_free(&e.path);
	if (count || !copy_extensions(&in, out))
		return -EBADMSG;
	SHA1Init(&hash);
	SHA1Update(&hash, (const uint8_t *)out->data, out->len);
	SHA1Final(digest, &hash);
	buf_add(out, digest, sizeof(digest));
	return 0;
}

/* In a split index, an entry that replaces one of the shared index has no path. */
static bool stays_inside(const char *path)
{
	for (size_t len; *path; path += len + (path[len] == '/')) {
		len = strcspn(path, "/");
		if ((len <= 2 && strspn(path, ".") == len) ||
		    (len == strlen(".git") && strncasecmp(path, ".git", len) == 0))
			return false;
	}
	return true;
}

/* Git goes by the stated length, so with another one it would find other entries than we do. */
static bool is_safe(const struct entry *e)
{
	struct cursor stat = e->stat;
	uint32_t mode;

	return cursor_skip(&stat, BEFORE_MODE) && cursor_be32(&stat, &mode) && !S_ISDIR(mode) &&
	       e->path.len < FLAG_LENGTH && e->path.len == (e->flags & FLAG_LENGTH) &&
	       stays_inside(buf_str(&e->path));
}

bool git_index_paths_are_safe(const struct buf *index, size_t id_size)
{
	const size_t tail = MIN(index->len, TAIL);
	struct cursor in = cursor_of(index->data, index->len);
	uint32_t version, count;
	struct entry e = { 0 };

	/* With EOIE, git reads the entries from wherever a table in the file says. */
	if (!read_heading(&in, &version, &count) ||
	    memmem(index->data + index->len - tail, tail, "EOIE", strlen("EOIE")))
		return false;
	while (count && read_entry(&in, version, id_size, &e) && is_safe(&e))
		count--;
	buf_free(&e.path);
	return count == 0;
}

void git_index_list_paths(const struct buf *index, size_t id_size, const char *folder,
			  struct strv *paths)
{
	struct cursor in = cursor_of(index->data, index->len);
	uint32_t version, count;
	struct entry e = { 0 };

	if (!read_heading(&in, &version, &count))
		return;
	for (; count && read_entry(&in, version, id_size, &e) && e.path.len < FLAG_LENGTH;
	     count--) {
		const char *rest =
			*folder ? path_below(buf_str(&e.path), folder) : buf_str(&e.path);

		if (rest)
			strv_push(paths, rest);
	}
	buf_free(&e.path);
}

/* An extension that git cannot do without has a name in lower case. */
static bool needs_extension(struct cursor *in, size_t id_size)
{
	for (uint32_t len; cursor_left(in) > id_size;)
		if (*in->at < 'A' || *in->at > 'Z' || !cursor_skip(in, 4) ||
		    !cursor_be32(in, &len) || !cursor_skip(in, len))
			return true;
	return false;
}

bool git_index_visit(const struct buf *index, size_t id_size,
		     void (*visit)(const struct git_staged *staged, void *arg), void *arg)
{
	struct cursor in = cursor_of(index->data, index->len);
	uint32_t version, count, mode;
	struct entry e = { 0 };
	bool whole = true;

	if (!read_heading(&in, &version, &count))
		return false;
	for (; count && read_entry(&in, version, id_size, &e) && e.path.len < FLAG_LENGTH;
	     count--) {
		memcpy(&mode, e.stat.at + BEFORE_MODE, sizeof(mode));
		whole &= is_safe(&e);
		if (e.path.len)
			visit(&(struct git_staged){ e.path.data, be32toh(mode),
						    e.stat.at + STAT_SIZE, id_size },
			      arg);
	}
	buf_free(&e.path);
	return whole && !count && !needs_extension(&in, id_size);
}
