/* SHA-256 in hexadecimal. */
#pragma once

#include <openssl/evp.h>
#include <sodium.h>

#include "base/alloc.h"

#define HASH_HEX 64

static inline EVP_MD_CTX *hash_start(void)
{
	EVP_MD_CTX *hash = EVP_MD_CTX_new();

	if (!hash || !EVP_DigestInit_ex(hash, EVP_sha256(), NULL))
		out_of_memory();
	return hash;
}

static inline void hash_add(EVP_MD_CTX *hash, const void *data, size_t len)
{
	if (len > 0 && !EVP_DigestUpdate(hash, data, len))
		out_of_memory();
}

static inline void hash_finish(EVP_MD_CTX *hash, char out[static HASH_HEX + 1])
{
	unsigned char bytes[HASH_HEX / 2];

	if (!EVP_DigestFinal_ex(hash, bytes, NULL))
		out_of_memory();
	sodium_bin2hex(out, HASH_HEX + 1, bytes, sizeof(bytes));
}
