/* The digests that name snapshots and the parts of images: "sha256:" and 64 hex digits. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "base/buf.h"
#include "base/error.h"
#include "base/sha256.h"

#define DIGEST_PREFIX "sha256:"
#define DIGEST_SIZE (sizeof(DIGEST_PREFIX) + SHA256_HEX)

void digest_finish(struct sha256 *hash, char out[static DIGEST_SIZE]);
void digest_bytes(const void *bytes, size_t len, char out[static DIGEST_SIZE]);
bool digest_is_valid(const char *text);

/* Hashes a whole regular file, and leaves its offset as it was. */
MUST_CHECK int digest_file(int fd, char out[static DIGEST_SIZE]);

/* It covers paths, types, modes and contents, but no times. */
struct tree_digest {
	char hex[SHA256_HEX + 1];
	uint64_t files, bytes;
	struct buf hashes; /* of the entries so far */
};

/*
 * For a tree whose entries are known, in any order. Start with { 0 }. `content` is what
 * entry_digest() gives, or NULL for a folder or a FIFO.
 */
void tree_digest_add(struct tree_digest *digest, const char *path, mode_t mode, uint64_t size,
		     const uint8_t *content);
void tree_digest_finish(struct tree_digest *digest);

/* Of the folder `name` in `dir`, which we must own and nothing may be writing to. */
MUST_CHECK int tree_digest(int dir, const char *name, struct tree_digest *digest,
			   struct error *err);
