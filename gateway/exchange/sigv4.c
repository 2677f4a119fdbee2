/* Signs a request for AWS (Signature Version 4), so that the key itself is never sent. */
#include <sodium.h>
#include <string.h>
#include <time.h>

#include "base/alloc.h"
#include "base/sha256.h"
#include "base/text.h"
#include "gateway/exchange/private.h"
#include "gateway/exchange/upstream.h"

#define MAC_SIZE crypto_auth_hmacsha256_BYTES
#define DAY_LEN 8

/* Parts of a copy of "AWS4-HMAC-SHA256 REGION/SERVICE ID:SECRET[:TOKEN]". */
struct key {
	char *text;
	size_t len;
	const char *region, *service, *id, *secret, *token;
};

static void key_free(struct key *key)
{
	explicit_bzero(key->text, key->len);
	free(key->text);
}

#define AUTO_KEY __attribute__((cleanup(key_free)))

static struct key key_parse(const char *value)
{
	struct key key = { .text = xstrdup(value), .len = strlen(value) };
	char *rest = key.text + strlen(SERVICE_SIGV4 " ");

	key.region = strsep(&rest, "/");
	key.service = strsep(&rest, " ");
	key.id = strsep(&rest, ":");
	key.secret = strsep(&rest, ":");
	key.token = rest && *rest ? rest : NULL;
	return key;
}

bool sigv4_is_key(const char *value)
{
	return text_after(value, SERVICE_SIGV4 " ");
}

bool sigv4_key_is_whole(const char *value)
{
	AUTO_KEY struct key key = key_parse(value);

	return key.secret && *key.secret && *key.id;
}

static void add_escaped(struct buf *out, const char *text, const char *kept)
{
	for (; *text; text++) {
		if (ascii_is_alnum(*text) || strchr("-._~", *text) || strchr(kept, *text))
			buf_add_char(out, *text);
		else
			buf_printf(out, "%%%02X", (unsigned char)*text);
	}
}

static int compare_parameters(const void *left, const void *right)
{
	const char *a = *(char *const *)left, *b = *(char *const *)right;
	size_t a_len = strcspn(a, "="), b_len = strcspn(b, "=");

	return memcmp(a, b, MIN(a_len, b_len)) ?: (a_len > b_len) - (a_len < b_len) ?: strcmp(a, b);
}

/* Sorted by name, each with its "=". What the client has escaped stays so. */
static void add_query(struct buf *out, const struct buf *query)
{
	AUTO_FREE char *text = query->len > 1 ? xstrdup(query->data + 1) : NULL;
	AUTO_STRV struct strv parts = { 0 };

	for (char *rest = text, *value; (value = strsep(&rest, "&"));) {
		struct buf part = { 0 };

		add_escaped(&part, strsep(&value, "="), "%");
		buf_add_char(&part, '=');
		add_escaped(&part, value ?: "", "%");
		strv_take(&parts, buf_take(&part));
	}
	if (parts.n > 1)
		qsort(parts.v, parts.n, sizeof(*parts.v), compare_parameters);
	for (size_t i = 0; i < parts.n; i++)
		buf_printf(out, "%s%s", i ? "&" : "", parts.v[i]);
}

static const char *signed_names(const struct key *key)
{
	return key->token ? "host;x-amz-date;x-amz-security-token" : "host;x-amz-date";
}

static void hash_request(const struct exchange *x, const struct key *key, const char *now,
			 char out[static SHA256_HEX + 1])
{
	const struct destination *to = upstream_of(x);
	AUTO_BUF struct buf text = { 0 };
	char host[AUDIT_TARGET_MAX];

	buf_printf(&text, "%s\n", x->request.method);
	/* Every service but S3 has the path escaped once more. */
	add_escaped(&text, x->service->upstream.prefix ?: "", "/");
	add_escaped(&text, buf_str(&x->request.path.sent), "/");
	buf_add_char(&text, '\n');
	add_query(&text, &x->request.query);
	buf_printf(&text, "\nhost:%s\nx-amz-date:%s\n",
		   upstream_authority(&to->peer, to->tls, host), now);
	if (key->token)
		buf_printf(&text, "x-amz-security-token:%s\n", key->token);
	sha256_hex(buf_str(&x->upload), x->upload.len, out);
	buf_printf(&text, "\n%s\n%s", signed_names(key), out);
	sha256_hex(text.data, text.len, out);
}

static void hmac(const void *key, size_t len, const char *text, unsigned char out[static MAC_SIZE])
{
	crypto_auth_hmacsha256_state state;

	crypto_auth_hmacsha256_init(&state, key, len);
	crypto_auth_hmacsha256_update(&state, (const unsigned char *)text, strlen(text));
	crypto_auth_hmacsha256_final(&state, out);
}

static void sign(const struct key *key, const char *day, const char *text,
		 char out[static 2 * MAC_SIZE + 1])
{
	const char *const steps[] = { key->region, key->service, "aws4_request", text };
	AUTO_FREE char *first = xasprintf("AWS4%s", key->secret);
	unsigned char mac[MAC_SIZE];

	hmac(first, strlen(first), day, mac);
	explicit_bzero(first, strlen(first));
	for (size_t i = 0; i < ARRAY_LEN(steps); i++)
		hmac(mac, sizeof(mac), steps[i], mac);
	sodium_bin2hex(out, 2 * MAC_SIZE + 1, mac, sizeof(mac));
}

static void format_now(char *out, size_t size)
{
	struct tm parts;
	time_t now = time(NULL);

	strftime(out, size, "%Y%m%dT%H%M%SZ", gmtime_r(&now, &parts));
}

void sigv4_sign(struct exchange *x, const char *value,
		void (*add)(void *arg, const char *name, const char *value), void *arg)
{
	static const char *const clients[] = { "X-Amz-Date", "X-Amz-Security-Token",
					       "X-Amz-Content-Sha256", NULL };
	AUTO_KEY struct key key = key_parse(value);
	AUTO_FREE char *day = NULL, *scope = NULL, *text = NULL, *header = NULL;
	char now[32], digest[SHA256_HEX + 1], signature[2 * MAC_SIZE + 1];

	format_now(now, sizeof(now));
	day = xstrndup(now, DAY_LEN);
	scope = xasprintf("%s/%s/%s/aws4_request", day, key.region, key.service);
	hash_request(x, &key, now, digest);
	text = xasprintf(SERVICE_SIGV4 "\n%s\n%s\n%s", now, scope, digest);
	sign(&key, day, text, signature);
	header = xasprintf(SERVICE_SIGV4 " Credential=%s/%s, SignedHeaders=%s, Signature=%s",
			   key.id, scope, signed_names(&key), signature);
	fields_remove_like(&x->request.fields, clients);
	add(arg, "Authorization", header);
	add(arg, "X-Amz-Date", now);
	if (key.token)
		add(arg, "X-Amz-Security-Token", key.token);
}
