/* The format is in gitformat-index(5). libgit2 reads neither split indexes nor SHA-256 ids. */
#include "overlay/changes/git/index_paths.h"

#include <limits.h>
#include <string.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/buf.h"
#include "base/cursor.h"

#define BEFORE_MODE 24 /* bytes: two times, the device and the inode */
#define AFTER_MODE 12  /* the owner, the group and the size */
#define FLAG_EXTENDED 0x4000
#define FLAG_LENGTH 0xfff
#define ALIGNMENT 8
#define COMPRESSED 4 /* the version in which a path builds on the one before */
#define TAIL 128     /* bytes at the end, in which git looks for EOIE */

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

/* Cuts the earlier path down to what the next one shares with it. */
static bool keep_prefix(struct cursor *in, struct buf *path)
{
	size_t dropped = 0;
	uint8_t byte;

	do {
		if (!cursor_u8(in, &byte) || dropped > PATH_MAX)
			return false;
		dropped = (dropped << 7) + (byte & 0x7f) + (byte >> 7);
	} while (byte & 0x80);
	if (dropped > path->len)
		return false;
	buf_truncate(path, path->len - dropped);
	return true;
}

static bool entry_is_safe(struct cursor *in, uint32_t version, size_t id_size, struct buf *path)
{
	const size_t start = cursor_left(in);
	const char *name;
	uint32_t mode;
	uint16_t flags;

	if (!cursor_skip(in, BEFORE_MODE) || !cursor_be32(in, &mode) || S_ISDIR(mode) ||
	    !cursor_skip(in, AFTER_MODE + id_size) || !cursor_be16(in, &flags) ||
	    !cursor_skip(in, flags & FLAG_EXTENDED ? sizeof(flags) : 0))
		return false;
	if (version != COMPRESSED)
		buf_truncate(path, 0);
	if ((version == COMPRESSED && !keep_prefix(in, path)) || !cursor_string(in, &name))
		return false;
	buf_add_str(path, name);
	return path->len < FLAG_LENGTH && path->len == (flags & FLAG_LENGTH) &&
	       stays_inside(buf_str(path)) &&
	       cursor_skip(in, version == COMPRESSED ? 0 : (cursor_left(in) - start) % ALIGNMENT);
}

bool index_paths_are_safe(const void *bytes, size_t len, size_t id_size)
{
	const size_t tail = MIN(len, TAIL);
	struct cursor in = cursor_of(bytes, len);
	AUTO_BUF struct buf path = { 0 };
	uint32_t version, count;

	if (!cursor_skip(&in, strlen(INDEX_SIGNATURE)) || !cursor_be32(&in, &version) ||
	    version > COMPRESSED || !cursor_be32(&in, &count))
		return false;
	/* With this extension, git reads the entries from wherever a table in the file says. */
	if (memmem((const char *)bytes + len - tail, tail, "EOIE", strlen("EOIE")))
		return false;
	while (count--)
		if (!entry_is_safe(&in, version, id_size, &path))
			return false;
	return true;
}
