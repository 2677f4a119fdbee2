/* SHA-256. The state is a plain value: it may be copied, and there is nothing to free. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define SHA256_SIZE 32
#define SHA256_HEX 64 /* digits, without the final NUL */

struct sha256 {
	uint64_t state[16];
	bool by_libcrypto;
};

/* Makes later hashes faster if it can, in a millisecond or two. Not for use beside threads. */
void sha256_load_libcrypto(void);

void sha256_init(struct sha256 *hash);
void sha256_add(struct sha256 *hash, const void *bytes, size_t len);

/* After either of these, the state needs sha256_init() again. */
void sha256_finish(struct sha256 *hash, uint8_t out[static SHA256_SIZE]);
void sha256_finish_hex(struct sha256 *hash, char out[static SHA256_HEX + 1]);

/* The three steps in one. */
void sha256(const void *bytes, size_t len, uint8_t out[static SHA256_SIZE]);
void sha256_hex(const void *bytes, size_t len, char out[static SHA256_HEX + 1]);
