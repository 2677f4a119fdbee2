#include "store/image/import/digest.h"

#include <sodium/utils.h>
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"

EVP_MD_CTX *digest_start(void)
{
	EVP_MD_CTX *digest = EVP_MD_CTX_new();

	if (!digest || !EVP_DigestInit_ex(digest, EVP_sha256(), NULL))
		out_of_memory();
	return digest;
}

void digest_add(EVP_MD_CTX *digest, const void *bytes, size_t len)
{
	if (!EVP_DigestUpdate(digest, bytes, len))
		out_of_memory();
}

void digest_end(EVP_MD_CTX *digest, char out[static DIGEST_SIZE])
{
	unsigned char sum[EVP_MAX_MD_SIZE];
	char *hex = stpcpy(out, DIGEST_PREFIX);
	unsigned int len;

	if (!EVP_DigestFinal_ex(digest, sum, &len))
		out_of_memory();
	sodium_bin2hex(hex, (size_t)(out + DIGEST_SIZE - hex), sum, len);
	EVP_MD_CTX_free(digest);
}

int digest_file(int fd, char out[static DIGEST_SIZE])
{
	EVP_MD_CTX *digest = digest_start();
	char block[1 << 16];
	ssize_t len;
	int r;

	for (off_t at = 0; (len = pread(fd, block, sizeof(block), at)) > 0; at += len)
		digest_add(digest, block, (size_t)len);
	r = len < 0 ? -errno : 0;
	digest_end(digest, out);
	return r;
}

bool digest_is_valid(const char *text)
{
	const char *hex = text_after(text, DIGEST_PREFIX);

	return hex && strspn(hex, "0123456789abcdef") == 64 && !hex[64];
}
