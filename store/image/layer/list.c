/*
 * After the heading, each entry is: its kind and the length of its capabilities, a byte each; the
 * mode, uid, gid and nanoseconds in 32 bits; the seconds and the size in 64; the digest; the
 * capabilities; and the path and the target, each with a final NUL. Numbers are big-endian.
 */
#include <endian.h>
#include <string.h>

#include "base/cursor.h"
#include "store/image/layer/layer.h"

#define HEADING "agentrun-layer 1\n"
#define KINDS "fdlhpcwon"

/* A failed write shows in ferror(). */
static void put(FILE *out, const void *bytes, size_t len)
{
	(void)fwrite_unlocked(bytes, 1, len, out);
}

void layer_list_start(FILE *out)
{
	put(out, HEADING, strlen(HEADING));
}

void layer_list_add(FILE *out, const struct layer_entry *entry)
{
	const uint8_t bytes[] = { entry->kind, entry->caps_len };
	const uint32_t words[] = { htobe32(entry->mode), htobe32(entry->uid), htobe32(entry->gid),
				   htobe32((uint32_t)entry->mtime.tv_nsec) };
	const uint64_t longs[] = { htobe64((uint64_t)entry->mtime.tv_sec), htobe64(entry->size) };
	const char *target = entry->target ?: "";

	put(out, bytes, sizeof(bytes));
	put(out, words, sizeof(words));
	put(out, longs, sizeof(longs));
	put(out, entry->digest, sizeof(entry->digest));
	put(out, entry->caps, entry->caps_len);
	put(out, entry->path, strlen(entry->path) + 1);
	put(out, target, strlen(target) + 1);
}

static bool parse_entry(struct cursor *in, struct layer_entry *entry)
{
	const char *path, *target;
	uint32_t mode, nanoseconds;
	uint64_t seconds;

	if (!cursor_u8(in, &entry->kind) || !cursor_u8(in, &entry->caps_len) || !entry->kind ||
	    !strchr(KINDS, entry->kind) || entry->caps_len > OWNER_CAPS_MAX ||
	    !cursor_be32(in, &mode) || !cursor_be32(in, &entry->uid) ||
	    !cursor_be32(in, &entry->gid) || !cursor_be32(in, &nanoseconds) ||
	    !cursor_be64(in, &seconds) || !cursor_be64(in, &entry->size) ||
	    !cursor_copy(in, entry->digest, sizeof(entry->digest)) ||
	    !cursor_copy(in, entry->caps, entry->caps_len) || !cursor_string(in, &path) ||
	    !cursor_string(in, &target))
		return false;
	entry->mode = mode & ALLPERMS;
	entry->mtime = (struct timespec){ (time_t)seconds, nanoseconds };
	entry->path = (char *)path;
	entry->target = *target ? (char *)target : NULL;
	return true;
}

int layer_list_parse(struct layer *layer, const void *bytes, size_t len, struct error *err)
{
	struct cursor in = cursor_of(bytes, len);
	int r = 0;

	if (!cursor_skip(&in, strlen(HEADING)) || memcmp(bytes, HEADING, strlen(HEADING)) != 0)
		return fail(err, EPROTO, "the list is damaged, or from a newer agentrun");
	while (r == 0 && cursor_left(&in)) {
		struct layer_entry entry = { 0 };

		r = parse_entry(&in, &entry) ?
			    layer_append(layer, &entry, err) :
			    fail(err, EBADMSG, "entry %zu of the list is damaged", layer->n + 1);
	}
	return r;
}
