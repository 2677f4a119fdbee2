#include "store/digest.h"

#include <endian.h>
#include <string.h>

#include "base/progress.h"
#include "base/text.h"
#include "base/tree.h"
#include "base/tree_entry.h"

void digest_finish(struct sha256 *hash, char out[static DIGEST_SIZE])
{
	sha256_finish_hex(hash, stpcpy(out, DIGEST_PREFIX));
}

bool digest_is_valid(const char *text)
{
	const char *hex = text_after(text, DIGEST_PREFIX);

	return hex && strspn(hex, "0123456789abcdef") == SHA256_HEX && !hex[SHA256_HEX];
}

int digest_file(int fd, char out[static DIGEST_SIZE])
{
	char block[1 << 16];
	struct sha256 hash;
	ssize_t len;

	sha256_init(&hash);
	for (off_t at = 0; (len = pread(fd, block, sizeof(block), at)) > 0; at += len)
		sha256_add(&hash, block, (size_t)len);
	digest_finish(&hash, out);
	return len < 0 ? -errno : 0;
}

struct hasher {
	struct buf hashes;
	struct progress progress;
};

static int hash_entry(const struct tree_entry *at, void *arg)
{
	AUTO_ENTRY struct node entry = ENTRY_INIT;
	uint8_t content[ENTRY_DIGEST_SIZE] = { 0 }, hash[SHA256_SIZE];
	uint32_t mode = htobe32(at->st.st_mode);
	struct sha256 state;
	struct hasher *hasher = arg;

	if (!S_ISDIR(at->st.st_mode)) {
		int r = entry_find(&entry, at->dir, at->name, true) ?:
								      entry_digest(&entry, content);

		if (r < 0)
			return r;
		progress_add(&hasher->progress, 1, (uint64_t)at->st.st_size);
	}
	sha256_init(&state);
	sha256_add(&state, &mode, sizeof(mode));
	sha256_add(&state, content, sizeof(content));
	sha256_add(&state, at->path, strlen(at->path));
	sha256_finish(&state, hash);
	buf_add(&hasher->hashes, hash, sizeof(hash));
	return 0;
}

static int compare_hashes(const void *left, const void *right)
{
	return memcmp(left, right, SHA256_SIZE);
}

/* Each entry is hashed by itself. The tree's digest is over those hashes, sorted. */
int tree_digest(int dir, const char *name, struct tree_digest *digest, struct error *err)
{
	static const struct tree_visitor visitor = { .visit = hash_entry, .unlock = true };
	struct hasher h = { .progress = { .doing = "hashing", .what = "the snapshot" } };
	int r = tree_walk(dir, name, -1, &visitor, &h, err);

	progress_end(&h.progress);
	if (r == 0) {
		if (h.hashes.len)
			qsort(h.hashes.data, h.hashes.len / SHA256_SIZE, SHA256_SIZE,
			      compare_hashes);
		*digest = (struct tree_digest){ .files = h.progress.files,
						.bytes = h.progress.bytes };
		sha256_hex(buf_str(&h.hashes), h.hashes.len, digest->hex);
	}
	buf_free(&h.hashes);
	return r;
}
