/*
 * A store is a magic number, a version, a count, the entries and a checksum, all big-endian. The
 * checksum is SHA-1, which libsodium lacks; it protects nothing, and is not worth loading OpenSSL.
 */
#include "overlay/trust/keystore.h"

#include <endian.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#include "base/base64.h"
#include "overlay/trust/pem.h"

#define MAGIC "\xfe\xed\xfe\xed\0\0\0\2"
#define MAGIC_SIZE (sizeof(MAGIC) - 1)
#define TRUSTED_CERTIFICATE 2
#define SALT "\0c\0h\0a\0n\0g\0e\0i\0tMighty Aphrodite" /* the password, then a constant */
#define SHA1_SIZE 20
#define SHA1_BLOCK 64

static uint32_t rotate(uint32_t word, unsigned bits)
{
	return word << bits | word >> (32 - bits);
}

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

static void sha1_block(uint32_t state[static 5], const char *block)
{
	uint32_t a = state[0], b = state[1], c = state[2], d = state[3], e = state[4], w[16];

#pragma GCC unroll 80
	for (size_t i = 0; i < 80; i++) {
		uint32_t sum = i < 20 ? ((b & c) | (~b & d)) + 0x5a827999 :
			       i < 40 ? (b ^ c ^ d) + 0x6ed9eba1 :
			       i < 60 ? ((b & c) | (b & d) | (c & d)) + 0x8f1bbcdc :
					(b ^ c ^ d) + 0xca62c1d6;

		w[i % 16] = i < 16 ? get_be32(block + 4 * i) :
				     rotate(w[(i - 3) % 16] ^ w[(i - 8) % 16] ^ w[(i - 14) % 16] ^
						    w[i % 16],
					    1);
		sum += rotate(a, 5) + e + w[i % 16];
		e = d;
		d = c;
		c = rotate(b, 30);
		b = a;
		a = sum;
	}
	state[0] += a;
	state[1] += b;
	state[2] += c;
	state[3] += d;
	state[4] += e;
}

struct sha1 {
	uint32_t state[5];
	char block[SHA1_BLOCK];
	uint64_t len;
};

static void sha1_add(struct sha1 *hash, const char *bytes, size_t len)
{
	while (len > 0) {
		size_t used = hash->len % SHA1_BLOCK, n = MIN(len, SHA1_BLOCK - used);

		memcpy(hash->block + used, bytes, n);
		hash->len += n;
		bytes += n;
		len -= n;
		if (used + n == SHA1_BLOCK)
			sha1_block(hash->state, hash->block);
	}
}

static void add_checksum(struct buf *store)
{
	struct sha1 hash = { .state = { 0x67452301, 0xefcdab89, 0x98badcfe, 0x10325476,
					0xc3d2e1f0 } };
	uint64_t bits;

	sha1_add(&hash, SALT, sizeof(SALT) - 1);
	sha1_add(&hash, store->data, store->len);
	bits = htobe64(hash.len * 8);
	sha1_add(&hash, "\x80", 1);
	while ((hash.len + sizeof(bits)) % SHA1_BLOCK != 0)
		sha1_add(&hash, "", 1);
	sha1_add(&hash, (const char *)&bits, sizeof(bits));
	for (size_t i = 0; i < ARRAY_LEN(hash.state); i++)
		add_be32(store, hash.state[i]);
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
	return store->len >= MAGIC_SIZE + sizeof(uint32_t) + SHA1_SIZE &&
	       memcmp(store->data, MAGIC, MAGIC_SIZE) == 0;
}

void keystore_add(struct buf *store, const char *pem)
{
	const char *body;
	uint32_t count;
	size_t len;

	if (store->len > 0) {
		buf_truncate(store, store->len - SHA1_SIZE);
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
