/*
 * The least that a run's certificate authority can cost: it loads the shared OpenSSL, makes a key
 * and prints one signature. It builds no certificate.
 */
#include <openssl/ssl.h>
#include <unistd.h>

int main(void)
{
	const uint64_t least = OPENSSL_INIT_NO_LOAD_CONFIG | OPENSSL_INIT_NO_ATEXIT |
			       OPENSSL_INIT_NO_ADD_ALL_CIPHERS;
	unsigned char signature[128];
	size_t len = sizeof(signature);
	EVP_MD_CTX *signer;

	if (!TLS_method() || !OPENSSL_init_crypto(least, NULL) || !(signer = EVP_MD_CTX_new()) ||
	    !EVP_DigestSignInit(signer, NULL, EVP_sha256(), NULL, EVP_EC_gen("P-256")) ||
	    !EVP_DigestSign(signer, signature, &len, (const unsigned char *)"run", 3))
		return 1;
	return write(STDOUT_FILENO, signature, len) < 0;
}
