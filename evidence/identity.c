#include "evidence/keys.h"

#include <openssl/core_names.h>
#include <openssl/ec.h>
#include <openssl/evp.h>
#include <openssl/param_build.h>
#include <sodium.h>
#include <string.h>

#include "base/alloc.h"
#include "base/base64.h"
#include "base/json.h"
#include "base/sha256.h"

#define NUMBER_SIZE ((size_t)32)
#define SIGNATURE_DER_MAX 80

struct pair {
	BIGNUM *private;
	uint8_t public[1 + 2 * NUMBER_SIZE]; /* 4, x and y */
};

static void pair_free(struct pair *pair)
{
	BN_clear_free(pair->private);
}
#define AUTO_PAIR __attribute__((cleanup(pair_free)))

/* The private key is SHA-512(seed), reduced modulo the order of P-256. */
static bool derive(const struct stored_key *key, struct pair *pair)
{
	EC_GROUP *group = EC_GROUP_new_by_curve_name(NID_X9_62_prime256v1);
	EC_POINT *point = group ? EC_POINT_new(group) : NULL;
	uint8_t wide[crypto_hash_sha512_BYTES];
	BN_CTX *scratch = BN_CTX_new();
	BIGNUM *d;
	bool ok;

	crypto_hash_sha512(wide, key->seed, sizeof(key->seed));
	pair->private = d = BN_bin2bn(wide, sizeof(wide), NULL);
	explicit_bzero(wide, sizeof(wide));
	if (d)
		BN_set_flags(d, BN_FLG_CONSTTIME);
	ok = point && scratch && d && BN_mod(d, d, EC_GROUP_get0_order(group), scratch) &&
	     EC_POINT_mul(group, point, d, NULL, NULL, scratch) &&
	     EC_POINT_point2oct(group, point, POINT_CONVERSION_UNCOMPRESSED, pair->public,
				sizeof(pair->public), scratch) == sizeof(pair->public);
	BN_CTX_free(scratch);
	EC_POINT_free(point);
	EC_GROUP_free(group);
	return ok;
}

static json_t *encoded(const void *bytes, size_t len)
{
	AUTO_BUF struct buf text = { 0 };

	base64url_add(&text, bytes, len);
	return json_string(text.data);
}

static char *compact(const json_t *object)
{
	char *text = json_dumps(object, JSON_COMPACT | JSON_SORT_KEYS);

	if (!text)
		out_of_memory();
	return text;
}

static json_t *describe(const struct pair *pair)
{
	json_t *jwk = json_pack("{ss ss so so}", "kty", "EC", "crv", "P-256", "x",
				encoded(pair->public + 1, NUMBER_SIZE), "y",
				encoded(pair->public + 1 + NUMBER_SIZE, NUMBER_SIZE));
	AUTO_FREE char *members = compact(jwk);
	uint8_t hash[SHA256_SIZE];

	sha256(members, strlen(members), hash);
	json_object_set_new(jwk, "kid", encoded(hash, sizeof(hash)));
	json_object_set_new(jwk, "alg", json_string("ES256"));
	return jwk;
}

int identity_public_key(const struct stored_key *key, json_t **out, struct error *err)
{
	AUTO_PAIR struct pair pair = { 0 };

	if (!derive(key, &pair))
		return fail(err, EIO, "OpenSSL cannot make a P-256 key");
	*out = describe(&pair);
	return 0;
}

/* NULL on failure. */
static EVP_PKEY *import(const struct pair *pair)
{
	EVP_PKEY_CTX *context = EVP_PKEY_CTX_new_from_name(NULL, "EC", NULL);
	OSSL_PARAM_BLD *list = OSSL_PARAM_BLD_new();
	OSSL_PARAM *params = NULL;
	EVP_PKEY *key = NULL;

	if (context && list &&
	    OSSL_PARAM_BLD_push_utf8_string(list, OSSL_PKEY_PARAM_GROUP_NAME, "P-256", 0) &&
	    OSSL_PARAM_BLD_push_BN(list, OSSL_PKEY_PARAM_PRIV_KEY, pair->private) &&
	    OSSL_PARAM_BLD_push_octet_string(list, OSSL_PKEY_PARAM_PUB_KEY, pair->public,
					     sizeof(pair->public)) &&
	    (params = OSSL_PARAM_BLD_to_param(list)) && EVP_PKEY_fromdata_init(context) > 0)
		EVP_PKEY_fromdata(context, &key, EVP_PKEY_KEYPAIR, params);
	OSSL_PARAM_free(params);
	OSSL_PARAM_BLD_free(list);
	EVP_PKEY_CTX_free(context);
	return key;
}

/* OpenSSL gives the two numbers in DER; a JWT has them side by side. */
static bool sign(const struct pair *pair, const struct buf *text,
		 uint8_t out[static 2 * NUMBER_SIZE])
{
	EVP_MD_CTX *digest = EVP_MD_CTX_new();
	EVP_PKEY *key = import(pair);
	uint8_t der[SIGNATURE_DER_MAX];
	size_t len = sizeof(der);
	const uint8_t *at = der;
	ECDSA_SIG *numbers = NULL;
	bool ok = digest && key && EVP_DigestSignInit(digest, NULL, EVP_sha256(), NULL, key) > 0 &&
		  EVP_DigestSign(digest, der, &len, (const uint8_t *)text->data, text->len) > 0 &&
		  (numbers = d2i_ECDSA_SIG(NULL, &at, (long)len)) &&
		  BN_bn2binpad(ECDSA_SIG_get0_r(numbers), out, NUMBER_SIZE) > 0 &&
		  BN_bn2binpad(ECDSA_SIG_get0_s(numbers), out + NUMBER_SIZE, NUMBER_SIZE) > 0;

	ECDSA_SIG_free(numbers);
	EVP_PKEY_free(key);
	EVP_MD_CTX_free(digest);
	return ok;
}

static void add_part(struct buf *token, const json_t *object)
{
	AUTO_FREE char *text = compact(object);

	base64url_add(token, text, strlen(text));
}

int identity_sign(const struct stored_key *key, const json_t *claims, char **out, struct error *err)
{
	AUTO_JSON json_t *jwk = NULL, *header = NULL;
	AUTO_PAIR struct pair pair = { 0 };
	AUTO_BUF struct buf token = { 0 };
	uint8_t signature[2 * NUMBER_SIZE];

	if (!derive(key, &pair))
		return fail(err, EIO, "OpenSSL cannot make a P-256 key");
	jwk = describe(&pair);
	header = json_pack("{ss ss sO}", "alg", "ES256", "typ", "JWT", "kid",
			   json_object_get(jwk, "kid"));
	add_part(&token, header);
	buf_add_char(&token, '.');
	add_part(&token, claims);
	if (!sign(&pair, &token, signature))
		return fail(err, EIO, "OpenSSL cannot sign with ES256");
	buf_add_char(&token, '.');
	base64url_add(&token, signature, sizeof(signature));
	*out = buf_take(&token);
	return 0;
}
