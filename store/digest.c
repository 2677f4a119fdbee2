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

void digest_bytes(const void *bytes, size_t len, char out[static DIGEST_SIZE])
{
	sha256_hex(bytes, len, stpcpy(out, DIGEST_PREFIX));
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

/* Each entry is hashed by itself. The tree's digest is over those hashes, sorted. */
void tree_digest_add(struct tree_digest *digest, const char *path, mode_t mode, uint64_t size,
		     const uint8_t *content)
{
	static const uint8_t nothing[ENTRY_DIGEST_SIZE];
	const uint32_t mode_bytes = htobe32(mode);
	uint8_t hash[SHA256_SIZE];
	struct sha256 state;

	sha256_init(&state);
	sha256_add(&state, &mode_bytes, sizeof(mode_bytes));
	sha256_add(&state, content ?: nothing, ENTRY_DIGEST_SIZE);
	sha256_add(&state, path, strlen(path));
	sha256_finish(&state, hash);
	buf_add(&digest->hashes, hash, sizeof(hash));
	digest->files += !S_ISDIR(mode);
	digest->bytes += S_ISDIR(mode) ? 0 : size;
}

static int compare_hashes(const void *left, const void *right)
{
	return memcmp(left, right, SHA256_SIZE);
}

void tree_digest_finish(struct tree_digest *digest)
{
	struct buf *hashes = &digest->hashes;

	if (hashes->len)
		qsort(hashes->data, hashes->len / SHA256_SIZE, SHA256_SIZE, compare_hashes);
	sha256_hex(buf_str(hashes), hashes->len, digest->hex);
	buf_free(hashes);
}

struct hasher {
	struct tree_digest *digest;
	struct progress progress;
};

static int hash_entry(const struct tree_entry *at, void *arg)
{
	AUTO_ENTRY struct node entry = ENTRY_INIT;
	uint8_t content[ENTRY_DIGEST_SIZE] = { 0 };
	struct hasher *hasher = arg;

	if (!S_ISDIR(at->st.st_mode) && !S_ISFIFO(at->st.st_mode)) {
		int r = entry_find(&entry, at->dir, at->name, true);

		r = r ?: entry_digest(&entry, content);
		if (r < 0)
			return r;
		progress_add(&hasher->progress, 1, (uint64_t)at->st.st_size);
	}
	tree_digest_add(hasher->digest, at->path, at->st.st_mode, (uint64_t)at->st.st_size,
			content);
	return 0;
}

int tree_digest(int dir, const char *name, struct tree_digest *digest, struct error *err)
{
	static const struct tree_visitor visitor = { .visit = hash_entry, .unlock = true };
	struct hasher h = { digest, { .doing = "hashing", .what = "the snapshot" } };
	int r;

	*digest = (struct tree_digest){ 0 };
	r = tree_walk(dir, name, -1, &visitor, &h, err);
	progress_end(&h.progress);
	tree_digest_finish(digest);
	return r;
}
