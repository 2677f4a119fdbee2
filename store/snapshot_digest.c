/* Each entry is hashed by itself. The tree's digest is over those hashes, sorted. */
#include "store/snapshot_digest.h"

#include <endian.h>
#include <sodium.h>
#include <string.h>

#include "base/progress.h"
#include "base/tree.h"
#include "base/tree_entry.h"

struct hasher {
	struct buf hashes;
	struct progress progress;
};

static int hash_entry(const struct tree_entry *at, void *arg)
{
	AUTO_ENTRY struct node entry = ENTRY_INIT;
	uint8_t content[ENTRY_DIGEST_SIZE] = { 0 }, hash[crypto_hash_sha256_BYTES];
	uint32_t mode = htobe32(at->st.st_mode);
	crypto_hash_sha256_state state;
	struct hasher *hasher = arg;

	if (!S_ISDIR(at->st.st_mode)) {
		int r = entry_find(&entry, at->dir, at->name, true) ?:
								      entry_digest(&entry, content);

		if (r < 0)
			return r;
		progress_add(&hasher->progress, 1, (uint64_t)at->st.st_size);
	}
	crypto_hash_sha256_init(&state);
	crypto_hash_sha256_update(&state, (const uint8_t *)&mode, sizeof(mode));
	crypto_hash_sha256_update(&state, content, sizeof(content));
	crypto_hash_sha256_update(&state, (const uint8_t *)at->path, strlen(at->path));
	crypto_hash_sha256_final(&state, hash);
	buf_add(&hasher->hashes, hash, sizeof(hash));
	return 0;
}

static int compare_hashes(const void *left, const void *right)
{
	return memcmp(left, right, crypto_hash_sha256_BYTES);
}

int tree_digest(int dir, const char *name, struct tree_digest *digest, struct error *err)
{
	static const struct tree_visitor visitor = { .visit = hash_entry, .unlock = true };
	struct hasher h = { .progress = { .doing = "hashing", .what = "the snapshot" } };
	uint8_t hash[crypto_hash_sha256_BYTES];
	int r = tree_walk(dir, name, -1, &visitor, &h, err);

	progress_end(&h.progress);
	if (r == 0) {
		if (h.hashes.len)
			qsort(h.hashes.data, h.hashes.len / sizeof(hash), sizeof(hash),
			      compare_hashes);
		crypto_hash_sha256(hash, (const uint8_t *)buf_str(&h.hashes), h.hashes.len);
		*digest = (struct tree_digest){ .files = h.progress.files,
						.bytes = h.progress.bytes };
		sodium_bin2hex(digest->hex, sizeof(digest->hex), hash, sizeof(hash));
	}
	buf_free(&h.hashes);
	return r;
}
