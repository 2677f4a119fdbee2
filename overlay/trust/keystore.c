/*
 * A store is a magic number, a version, a count, the entries and a checksum, all big-endian. The
 * checksum is SHA-1, taken from libmd: libsodium lacks it, and loading OpenSSL would slow a launch.
 */
#include "overlay/trust/private.h"

#include <endian.h>
#include <sha1.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#include "base/base64.h"

#define MAGIC "\xfe\xed\xfe\xed\0\0\0\2"
#define MAGIC_SIZE (sizeof(MAGIC) - 1)
#define TRUSTED_CERTIFICATE 2
#define SALT "\0c\0h\0a\0n\0g\0e\0i\0tMighty Aphrodite" /* the password, then a constant */

static uint32_t get_be32(const char *at)
{
	uint32_t word;

	memcpy(&word, at, sizeof(word));
	return be32toh(word);
}

static void add_be32(struct buf *out, size_t number)
{
	buf_add(out, &(uint32_t){ htobe32((uint32_t)number) }, sizeof(uint32_t));
}

static void add_checksum(struct buf *store)
{
	uint8_t sum[SHA1_DIGEST_LENGTH];
	SHA1_CTX hash;

	SHA1Init(&hash);
	SHA1Update(&hash, (const uint8_t *)SALT, sizeof(SALT) - 1);
	SHA1Update(&hash, (const uint8_t *)store->data, store->len);
	SHA1Final(sum, &hash);
	buf_add(store, sum, sizeof(sum));
}

static void add_string(struct buf *store, const char *text)
{
	buf_add(store, &(uint16_t){ htobe16((uint16_t)strlen(text)) }, sizeof(uint16_t));
	buf_add_str(store, text);
}

static void add_entry(struct buf *store, uint32_t number, const struct buf *der)
{
	const uint64_t created = 0;
	char alias[32];

	(void)snprintf(alias, sizeof(alias), "agentrun-%u", number);
	add_be32(store, TRUSTED_CERTIFICATE);
	add_string(store, alias);
	buf_add(store, &created, sizeof(created));
	add_string(store, "X.509");
	add_be32(store, der->len);
	buf_add(store, der->data, der->len);
}

bool keystore_is_jks(const struct buf *store)
{
	return store->len >= MAGIC_SIZE + sizeof(uint32_t) + SHA1_DIGEST_LENGTH &&
	       memcmp(store->data, MAGIC, MAGIC_SIZE) == 0;
}

void keystore_add(struct buf *store, const char *pem)
{
	const char *body;
	uint32_t count;
	size_t len;

	if (store->len > 0) {
		buf_truncate(store, store->len - SHA1_DIGEST_LENGTH);
	} else {
		buf_add(store, MAGIC, MAGIC_SIZE);
		add_be32(store, 0);
	}
	count = get_be32(store->data + MAGIC_SIZE);
	while ((body = pem_next(&pem, &len))) {
		AUTO_BUF struct buf der = { 0 };

		if (base64_decode(&der, body, len) && der.len > 0)
			add_entry(store, count++, &der);
	}
	memcpy(store->data + MAGIC_SIZE, &(uint32_t){ htobe32(count) }, sizeof(uint32_t));
	add_checksum(store);
}
