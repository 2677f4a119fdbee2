#include "gateway/tls/tls.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <string.h>

#include "base/alloc.h"
#include "base/io.h"

struct anchor {
	unsigned char *der; /* NULL once it is in the store */
	long len;
};

static int *files;
static struct anchor *anchors;
static size_t n_files, n_anchors;

void anchors_add_file(int fd)
{
	ARRAY_PUSH(files, n_files, fd);
}

/* A file that cannot be read adds no trust. */
static void decode_file(int file)
{
	AUTO_CLOSE int fd = file;
	AUTO_BUF struct buf text = { 0 };
	struct anchor anchor;
	BIO *in;

	if (read_all(fd, ANCHORS_TEXT_MAX, &text) < 0)
		return;
	in = BIO_new_mem_buf(buf_str(&text), (int)text.len);
	while (in &&
	       PEM_bytes_read_bio(&anchor.der, &anchor.len, NULL, PEM_STRING_X509, in, NULL, NULL))
		ARRAY_PUSH(anchors, n_anchors, anchor);
	BIO_free(in);
}

/*
 * Stores each anchor that mentions @name, and queues it on @found. RFC 5280, 4.1.2.6, has a CA
 * spell its name the same in all that it issues.
 */
static void store_named(X509_STORE *store, const X509_NAME *name, STACK_OF(X509) * found)
{
	const unsigned char *der;
	size_t len;

	if (!X509_NAME_get0_der(name, &der, &len))
		return;
	for (struct anchor *anchor = anchors; anchor < anchors + n_anchors; anchor++) {
		const unsigned char *at = anchor->der;
		X509 *certificate;

		if (!at || !memmem(at, (size_t)anchor->len, der, len))
			continue;
		certificate = d2i_X509(NULL, &at, anchor->len);
		if (certificate &&
		    (!X509_STORE_add_cert(store, certificate) || !sk_X509_push(found, certificate)))
			out_of_memory();
		OPENSSL_free(take_ptr(anchor->der));
	}
}

int anchors_verify(X509_STORE_CTX *context, void *arg)
{
	STACK_OF(X509) *queue = X509_chain_up_ref(X509_STORE_CTX_get0_untrusted(context));
	X509 *certificate;

	while (n_files > 0)
		decode_file(files[--n_files]);
	while ((certificate = sk_X509_pop(queue))) {
		store_named(X509_STORE_CTX_get0_store(context), X509_get_issuer_name(certificate),
			    queue);
		X509_free(certificate);
	}
	sk_X509_free(queue);
	ERR_clear_error();
	return X509_verify_cert(context) == 1;
}
