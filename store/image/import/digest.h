/* SHA-256, spelled as images spell it: "sha256:" and 64 hex digits. */
#pragma once

#include <openssl/evp.h>
#include <stdbool.h>

#include "base/cleanup.h"

#define DIGEST_PREFIX "sha256:"
#define DIGEST_SIZE (sizeof(DIGEST_PREFIX) + 64)

EVP_MD_CTX *digest_start(void);
void digest_add(EVP_MD_CTX *digest, const void *bytes, size_t len);
/* Frees it too. */
void digest_end(EVP_MD_CTX *digest, char out[static DIGEST_SIZE]);

/* Of a whole regular file, whose offset stays. */
MUST_CHECK int digest_file(int fd, char out[static DIGEST_SIZE]);

bool digest_is_valid(const char *text);
