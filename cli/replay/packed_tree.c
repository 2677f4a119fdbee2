#include "cli/replay/packed_tree.h"

#include <string.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "protocol/entries.h"

#define TIME_LEN 12
#define DEPTH_MAX 256

struct digests {
	struct digest {
		uint8_t bytes[SHA256_SIZE];
	} * v;
	size_t n;
};

static bool hash_contents(struct cursor *in, struct sha256 *hash)
{
	struct cursor chunk;

	for (uint32_t len; cursor_be32(in, &len) && cursor_sub(in, len, &chunk);) {
		if (len == 0)
			return true;
		sha256_add(hash, chunk.at, len);
	}
	return false;
}

/* Each folder's hash so far stands for its path. */
static void hash_entries(struct cursor *in, struct digests *all)
{
	AUTO_FREE struct sha256 *paths = xcalloc(DEPTH_MAX + 1, sizeof(*paths));
	uint8_t head[2]; /* the kind, and the length of the name */
	struct cursor name;
	size_t depth = 0;
	uint16_t mode;

	sha256_init(&paths[0]);
	while (depth < DEPTH_MAX && cursor_copy(in, head, sizeof(head)) && cursor_be16(in, &mode) &&
	       cursor_skip(in, TIME_LEN) && cursor_sub(in, head[1], &name)) {
		struct sha256 hash = paths[depth];
		struct digest digest;

		if (head[0] == 'e') {
			depth -= depth > 0;
			continue;
		}
		sha256_add(&hash, head, sizeof(head));
		sha256_add(&hash, name.at, head[1]);
		sha256_add(&hash, mode & S_IXUSR ? "x" : "-", 1);
		if (head[0] == 'd')
			paths[++depth] = hash;
		else if (!hash_contents(in, &hash))
			return;
		sha256_finish(&hash, digest.bytes);
		ARRAY_PUSH(all->v, all->n, digest);
	}
}

static int compare_digests(const void *a, const void *b)
{
	return memcmp(a, b, SHA256_SIZE);
}

static void finish(struct digests *all, char out[static SHA256_HEX + 1])
{
	if (all->n)
		qsort(all->v, all->n, sizeof(*all->v), compare_digests);
	sha256_hex(all->v ?: (void *)"", all->n * sizeof(*all->v), out);
	free(all->v);
}

void packed_tree_digest(struct cursor stream, char out[static SHA256_HEX + 1])
{
	struct digests all = { 0 };

	hash_entries(&stream, &all);
	finish(&all, out);
}

void packed_entries_digest(struct cursor stream, char out[static SHA256_HEX + 1])
{
	struct digests all = { 0 };
	struct entry_header header;
	struct cursor rest;

	while (cursor_copy(&stream, &header, sizeof(header))) {
		const uint64_t len = header.size + header.path_len + header.target_len;
		struct digest digest;
		struct sha256 hash;

		header.mtime = header.mtime_ns = 0;
		sha256_init(&hash);
		sha256_add(&hash, &header, sizeof(header));
		if (cursor_sub(&stream, MIN(len, stream.left), &rest))
			sha256_add(&hash, rest.at, rest.left);
		sha256_finish(&hash, digest.bytes);
		ARRAY_PUSH(all.v, all.n, digest);
	}
	finish(&all, out);
}
