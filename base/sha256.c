/*
 * libcrypto uses the processor's SHA instructions and is several times faster than libsodium, but
 * loading it would slow every launch. So the references to it are weak: a program that links it
 * for other reasons gets its speed, and the others use libsodium.
 */
#include "base/sha256.h"

/* Unlike EVP, these older calls neither allocate nor read OpenSSL's configuration. */
#define OPENSSL_SUPPRESS_DEPRECATED
#include <openssl/sha.h>
#include <sodium.h>

#pragma weak SHA256_Init
#pragma weak SHA256_Update
#pragma weak SHA256_Final

_Static_assert(sizeof(struct sha256) >= sizeof(SHA256_CTX) &&
		       sizeof(struct sha256) >= sizeof(crypto_hash_sha256_state),
	       "struct sha256 must hold either library's state");

void sha256_init(struct sha256 *hash)
{
	if (SHA256_Init)
		SHA256_Init((void *)hash);
	else
		crypto_hash_sha256_init((void *)hash);
}

void sha256_add(struct sha256 *hash, const void *bytes, size_t len)
{
	if (SHA256_Init)
		SHA256_Update((void *)hash, bytes, len);
	else
		crypto_hash_sha256_update((void *)hash, bytes, len);
}

void sha256_finish(struct sha256 *hash, uint8_t out[static SHA256_SIZE])
{
	if (SHA256_Init)
		SHA256_Final(out, (void *)hash);
	else
		crypto_hash_sha256_final((void *)hash, out);
}

void sha256_finish_hex(struct sha256 *hash, char out[static SHA256_HEX + 1])
{
	uint8_t digest[SHA256_SIZE];

	sha256_finish(hash, digest);
	sodium_bin2hex(out, SHA256_HEX + 1, digest, sizeof(digest));
}

void sha256(const void *bytes, size_t len, uint8_t out[static SHA256_SIZE])
{
	struct sha256 hash;

	sha256_init(&hash);
	sha256_add(&hash, bytes, len);
	sha256_finish(&hash, out);
}

void sha256_hex(const void *bytes, size_t len, char out[static SHA256_HEX + 1])
{
	uint8_t digest[SHA256_SIZE];

	sha256(bytes, len, digest);
	sodium_bin2hex(out, SHA256_HEX + 1, digest, sizeof(digest));
}
