#include "gateway/tls/tls.h"

#include <openssl/pem.h>
#include <openssl/rand.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <string.h>

#include "base/alloc.h"

#define DAY_S 86400L
#define LIFETIME_S (397 * DAY_S) /* the longest that browsers take */
#define LEAVES_KEPT 64

struct extension {
	int nid;
	const char *value;
};

static X509 *root;
static EVP_PKEY *root_key, *leaf_key;

static struct leaf {
	char *alt_name;
	X509 *certificate;
} leaves[LEAVES_KEPT];
static size_t leaves_made;

static bool add_name(X509 *certificate, const char *field, const char *text)
{
	return X509_NAME_add_entry_by_txt(X509_get_subject_name(certificate), field, MBSTRING_ASC,
					  (const unsigned char *)text, -1, -1, 0);
}

static bool add_extensions(X509 *certificate, X509 *issuer, const struct extension *list)
{
	X509V3_CTX context = { 0 };
	bool ok = true;

	X509V3_set_ctx(&context, issuer, certificate, NULL, NULL, 0);
	for (; ok && list->nid; list++) {
		X509_EXTENSION *made = X509V3_EXT_nconf_nid(NULL, &context, list->nid, list->value);

		ok = made && X509_add_ext(certificate, made, -1);
		X509_EXTENSION_free(made);
	}
	return ok;
}

/*
 * X509_set_pubkey() sets up all of OpenSSL's encoders and decoders, which takes longer than the
 * rest of making a certificate. Only TLS needs a decoded key, and gets it from a copy.
 */
static bool set_public_key(X509 *certificate, EVP_PKEY *key)
{
	unsigned char *point = NULL;
	const size_t len = EVP_PKEY_get1_encoded_public_key(key, &point);

	return len > 0 &&
	       X509_PUBKEY_set0_param(X509_get_X509_PUBKEY(certificate),
				      OBJ_nid2obj(NID_X9_62_id_ecPublicKey), V_ASN1_OBJECT,
				      OBJ_nid2obj(NID_X9_62_prime256v1), point, (int)len);
}

/* Signed by the root; or by itself, while there is none. */
static X509 *issue(const char *name, EVP_PKEY *key, const struct extension *extensions)
{
	X509 *made = X509_new(), *issuer = root ?: made;
	uint64_t serial;

	if (made && key && RAND_bytes((unsigned char *)&serial, sizeof(serial)) == 1 &&
	    X509_set_version(made, X509_VERSION_3) &&
	    ASN1_INTEGER_set_uint64(X509_get_serialNumber(made), serial | 1) &&
	    X509_gmtime_adj(X509_getm_notBefore(made), -DAY_S) &&
	    X509_gmtime_adj(X509_getm_notAfter(made), LIFETIME_S - DAY_S) &&
	    add_name(made, "O", "agentrun") && add_name(made, "CN", name) &&
	    X509_set_issuer_name(made, X509_get_subject_name(issuer)) &&
	    set_public_key(made, key) && add_extensions(made, issuer, extensions) &&
	    X509_sign(made, root_key, EVP_sha256()))
		return made;
	X509_free(made);
	return NULL;
}

void authority_prepare(void)
{
	root_key = root_key ?: EVP_EC_gen("P-256");
}

bool authority_create(const char *run_id, struct buf *pem)
{
	static const struct extension extensions[] = {
		{ NID_basic_constraints, "critical,CA:TRUE,pathlen:0" },
		{ NID_key_usage, "critical,keyCertSign,cRLSign" },
		{ NID_subject_key_identifier, "hash" },
		{ 0 },
	};
	AUTO_FREE char *name = xasprintf("agentrun run %.40s", run_id);
	BIO *out = BIO_new(BIO_s_mem());
	char *text;
	bool ok;

	authority_prepare();
	root = issue(name, root_key, extensions);
	ok = out && root && PEM_write_bio_X509(out, root);
	if (ok) {
		size_t len = (size_t)BIO_get_mem_data(out, &text);

		buf_add(pem, text, len);
	}
	BIO_free(out);
	return ok;
}

static X509 *leaf_for(const char *host, const char *alt_name)
{
	const struct extension extensions[] = {
		{ NID_basic_constraints, "critical,CA:FALSE" },
		{ NID_key_usage, "critical,digitalSignature" },
		{ NID_ext_key_usage, "serverAuth" },
		{ NID_subject_key_identifier, "hash" },
		{ NID_authority_key_identifier, "keyid" },
		{ NID_subject_alt_name, alt_name },
		{ 0 },
	};
	struct leaf *leaf;
	X509 *made;

	for (leaf = leaves; leaf < leaves + LEAVES_KEPT; leaf++)
		if (leaf->certificate && strcmp(leaf->alt_name, alt_name) == 0)
			return leaf->certificate;
	leaf = &leaves[leaves_made++ % LEAVES_KEPT];
	free(leaf->alt_name);
	X509_free(leaf->certificate);
	leaf_key = leaf_key ?: EVP_EC_gen("P-256");
	leaf->alt_name = xstrdup(alt_name);
	made = issue(strlen(host) <= ub_common_name ? host : "a long name", leaf_key, extensions);
	leaf->certificate = X509_dup(made);
	X509_free(made);
	return leaf->certificate;
}

bool authority_certify(SSL *ssl, const struct target *target)
{
	char address[ADDR_TEXT_MAX];
	const char *host = target->name ?: addr_format(&target->addr, address);
	AUTO_FREE char *alt_name = xasprintf("%s:%s", target->name ? "DNS" : "IP", host);
	X509 *leaf = leaf_for(host, alt_name);

	return leaf && SSL_use_certificate(ssl, leaf) && SSL_use_PrivateKey(ssl, leaf_key);
}
