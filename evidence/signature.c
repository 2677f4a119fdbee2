/* Ed25519 draws no random bytes, so nothing here needs sodium_init(). */
#include "evidence/signature.h"

#include <inttypes.h>
#include <sodium.h>
#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "base/json.h"
#include "base/sha256.h"
#include "base/text.h"
#include "evidence/result.h"
#include "evidence/runs.h"

const char *const signed_file_names[SIGNED_FILES] = { "run.json", "policy.ini", RESULT_FILE };

struct signer {
	struct statement statement;
	uint8_t secret[crypto_sign_SECRETKEYBYTES];
};

/* Takes exactly `size` bytes, in lower case, so that each value has one spelling. */
static bool from_hex(const char *hex, uint8_t *out, size_t size)
{
	return hex && strlen(hex) == 2 * size && !hex[strspn(hex, "0123456789abcdef")] &&
	       sodium_hex2bin(out, size, hex, 2 * size, NULL, NULL, NULL) == 0;
}

static void derive(const struct stored_key *key, uint8_t *secret, char out[static PUBLIC_KEY_SIZE])
{
	uint8_t public[crypto_sign_PUBLICKEYBYTES];

	crypto_sign_seed_keypair(public, secret, key->seed);
	sodium_bin2hex(stpcpy(out, PUBLIC_KEY_PREFIX), 2 * sizeof(public) + 1, public,
		       sizeof(public));
}

void public_key_of(const struct stored_key *key, char out[static PUBLIC_KEY_SIZE])
{
	uint8_t secret[crypto_sign_SECRETKEYBYTES];

	derive(key, secret, out);
	explicit_bzero(secret, sizeof(secret));
}

bool public_key_valid(const char *text)
{
	uint8_t public[crypto_sign_PUBLICKEYBYTES];

	return from_hex(text_after(text, PUBLIC_KEY_PREFIX), public, sizeof(public));
}

int signed_file_digest(const struct run *run, enum signed_file file, char out[static DIGEST_SIZE],
		       struct error *err)
{
	AUTO_BUF struct buf text = { 0 };
	int r = run_read(run, signed_file_names[file], &text, err);

	if (r == 0)
		sha256_hex(buf_str(&text), text.len, out);
	return r;
}

static void write_message(const struct statement *s, struct buf *out)
{
	buf_printf(out, "agentrun signature v%d\nrun %s\n", SIGNATURE_FORMAT, s->run);
	for (size_t i = 0; i < SIGNED_FILES; i++)
		buf_printf(out, "%s %s\n", signed_file_names[i], s->files[i]);
	buf_printf(out, RECORD_FILE " %" PRIu64 " %s\n", s->record.events, s->record.hash);
}

int signer_open(struct signer **out, const struct state *state, const struct run *run,
		struct error *err)
{
	struct statement s = { 0 };
	struct stored_key key;
	int r = 0;

	for (enum signed_file file = 0; r == 0 && file < SIGNED_RESULT; file++)
		r = signed_file_digest(run, file, s.files[file], err);
	r = r ?: keys_current(state, KEY_RECORD, &key, err);
	if (r < 0)
		return r;

	struct signer *signer = xmalloc(sizeof(*signer));
	memcpy(s.run, run->id, sizeof(s.run));
	derive(&key, signer->secret, s.key);
	explicit_bzero(&key, sizeof(key));
	signer->statement = s;
	*out = signer;
	return 0;
}

char *signer_sign(const struct signer *signer, const char *result_text, struct record_head record)
{
	struct statement s = signer->statement;
	AUTO_BUF struct buf message = { 0 };
	uint8_t signature[crypto_sign_BYTES];
	char hex[2 * sizeof(signature) + 1];
	struct buf out = { 0 };

	s.record = record;
	sha256_hex(result_text, strlen(result_text), s.files[SIGNED_RESULT]);
	write_message(&s, &message);
	crypto_sign_detached(signature, NULL, (const uint8_t *)message.data, message.len,
			     signer->secret);
	sodium_bin2hex(hex, sizeof(hex), signature, sizeof(signature));

	buf_printf(&out, "{\n  \"format\": %d,\n  \"run\": \"%s\",\n", SIGNATURE_FORMAT, s.run);
	for (size_t i = 0; i < SIGNED_FILES; i++)
		buf_printf(&out, "  \"%s\": \"%s\",\n", signed_file_names[i], s.files[i]);
	buf_printf(&out,
		   "  \"events\": %" PRIu64 ",\n  \"last_event\": \"%s\",\n"
		   "  \"key\": \"%s\",\n  \"signature\": \"%s\"\n}\n",
		   record.events, record.hash, s.key, hex);
	return buf_take(&out);
}

void signer_close(struct signer *signer)
{
	if (signer)
		explicit_bzero(signer, sizeof(*signer));
	free(signer);
}

static bool copy_digest(const json_t *object, const char *key, char out[static DIGEST_SIZE])
{
	const char *hex = json_get_text(object, key, NULL);
	uint8_t bytes[SHA256_SIZE];

	if (!from_hex(hex, bytes, sizeof(bytes)))
		return false;
	memcpy(out, hex, DIGEST_SIZE);
	return true;
}

static bool decode(const json_t *object, struct statement *s)
{
	const char *run = json_get_text(object, "run", ""), *key = json_get_text(object, "key", "");

	if (!index_valid_id(run) || !public_key_valid(key))
		return false;
	memcpy(s->run, run, sizeof(s->run));
	memcpy(s->key, key, sizeof(s->key));
	for (size_t i = 0; i < SIGNED_FILES; i++)
		if (!copy_digest(object, signed_file_names[i], s->files[i]))
			return false;
	s->record.events = (uint64_t)json_integer_value(json_object_get(object, "events"));
	return copy_digest(object, "last_event", s->record.hash);
}

int signature_load(const struct run *run, struct statement *out, struct error *err)
{
	uint8_t public[crypto_sign_PUBLICKEYBYTES], signature[crypto_sign_BYTES];
	AUTO_BUF struct buf message = { 0 };
	AUTO_JSON json_t *object = NULL;
	struct statement s;
	int r = run_load(run, SIGNATURE_FILE, SIGNATURE_FORMAT, &object, err);

	if (r < 0)
		return r;
	if (!decode(object, &s) ||
	    !from_hex(text_after(s.key, PUBLIC_KEY_PREFIX), public, sizeof(public)) ||
	    !from_hex(json_get_text(object, "signature", NULL), signature, sizeof(signature)))
		return fail(err, EBADMSG, SIGNATURE_FILE " lacks a field, or has a malformed one");
	write_message(&s, &message);
	if (crypto_sign_verify_detached(signature, (const uint8_t *)message.data, message.len,
					public) != 0)
		return fail(err, EBADMSG, SIGNATURE_FILE " does not hold what its key signed");
	*out = s;
	return 0;
}
