/*
 * libcrypto uses the processor's SHA instructions and is several times faster than libsodium, but
 * loading it would slow every launch. So the references to it are weak: a program that links it
 * for other reasons gets its speed, and the others use libsodium until they ask for it.
 */
#include "base/sha256.h"

/* Unlike EVP, these older calls neither allocate nor read OpenSSL's configuration. */
#define OPENSSL_SUPPRESS_DEPRECATED
#include <dlfcn.h>
#include <openssl/opensslv.h>
#include <openssl/sha.h>
#include <sodium.h>
#include <stdlib.h>

#define LIBCRYPTO "libcrypto.so." OPENSSL_MSTR(OPENSSL_SHLIB_VERSION)

#pragma weak SHA256_Init
#pragma weak SHA256_Update
#pragma weak SHA256_Final

_Static_assert(offsetof(struct sha256, by_libcrypto) >= sizeof(SHA256_CTX) &&
		       offsetof(struct sha256, by_libcrypto) >= sizeof(crypto_hash_sha256_state),
	       "struct sha256 must hold either library's state");

static struct {
	typeof(SHA256_Init) *init;
	typeof(SHA256_Update) *update;
	typeof(SHA256_Final) *final;
} libcrypto = { SHA256_Init, SHA256_Update, SHA256_Final };

void sha256_load_libcrypto(void)
{
	void *library;

	/* That path may lead to what a running agent has written, if only by an empty entry. */
	if (libcrypto.init || getenv("LD_LIBRARY_PATH"))
		return;
	library = dlopen(LIBCRYPTO, RTLD_LAZY | RTLD_LOCAL);
	if (library && (libcrypto.update = dlsym(library, "SHA256_Update")) &&
	    (libcrypto.final = dlsym(library, "SHA256_Final")))
		libcrypto.init = dlsym(library, "SHA256_Init");
}

void sha256_init(struct sha256 *hash)
{
	hash->by_libcrypto = libcrypto.init;
	if (hash->by_libcrypto)
		libcrypto.init((void *)hash->state);
	else
		crypto_hash_sha256_init((void *)hash->state);
}

void sha256_add(struct sha256 *hash, const void *bytes, size_t len)
{
	if (hash->by_libcrypto)
		libcrypto.update((void *)hash->state, bytes, len);
	else
		crypto_hash_sha256_update((void *)hash->state, bytes, len);
}

void sha256_finish(struct sha256 *hash, uint8_t out[static SHA256_SIZE])
{
	if (hash->by_libcrypto)
		libcrypto.final(out, (void *)hash->state);
	else
		crypto_hash_sha256_final((void *)hash->state, out);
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
