/*
 * signature.json: one Ed25519 signature over a run's files and the end of its record. It is written
 * just before result.json, so that a run with a result always has one. See docs/formats.md.
 */
#pragma once

#include "base/strv.h"
#include "evidence/keys.h"
#include "evidence/record.h"

#define SIGNATURE_FILE "signature.json"
#define SIGNATURE_FORMAT 1
#define PUBLIC_KEY_PREFIX "ed25519:"
#define PUBLIC_KEY_SIZE (sizeof(PUBLIC_KEY_PREFIX) + 64) /* as text */
#define DIGEST_SIZE (RECORD_HASH_LEN + 1)		 /* a SHA-256, in hex */

enum signed_file { SIGNED_RUN, SIGNED_POLICY, SIGNED_RESULT, SIGNED_FILES };
extern const char *const signed_file_names[SIGNED_FILES];

/* What a signature vouches for. */
struct statement {
	char run[RUN_ID_LEN + 1];
	char files[SIGNED_FILES][DIGEST_SIZE];
	struct record_head record;
	char key[PUBLIC_KEY_SIZE];
};

struct signer;

/*
 * Call before the launch: a key that cannot be used then costs no work, and run.json and policy.ini
 * are taken as they were when the agent started.
 */
MUST_CHECK int signer_open(struct signer **signer, const struct state *state, const struct run *run,
			   struct error *err);

/* The text of signature.json, to be freed. */
char *signer_sign(const struct signer *signer, const char *result_text, struct record_head record);

/* Takes NULL. */
void signer_close(struct signer *signer);

/* -ENOENT if there is none; -EBADMSG unless it was made by the key that it names. */
MUST_CHECK int signature_load(const struct run *run, struct statement *out, struct error *err);

MUST_CHECK int signed_file_digest(const struct run *run, enum signed_file file,
				  char out[static DIGEST_SIZE], struct error *err);

void public_key_of(const struct stored_key *key, char out[static PUBLIC_KEY_SIZE]);
bool public_key_valid(const char *text);

/* verify.c: whether a run's files are as its supervisor left them, and if not, what became of them.
 */
enum integrity {
	INTEGRITY_EDITED, /* first, so that a verdict nobody filled in is no success */
	INTEGRITY_REORDERED,
	INTEGRITY_SHORTENED,
	INTEGRITY_SWAPPED,
	INTEGRITY_UNSIGNED,  /* it has a result, but no signature */
	INTEGRITY_UNTRUSTED, /* all agrees with a signature, but not by a key that was given */
	INTEGRITY_CRASHED,
	INTEGRITY_LIVE,
	INTEGRITY_VERIFIED,
};

struct verification {
	enum integrity integrity;
	struct error why;	   /* a sentence for people */
	uint64_t events;	   /* those that were read before any fault */
	char key[PUBLIC_KEY_SIZE]; /* the signer's, or "" */
};

struct verify_request {
	const struct strv *keys; /* the public keys to trust */
	/* May be NULL. It sees each event that follows on from the one before. */
	void (*on_event)(json_t *event, void *arg);
	void *arg;
};

/* Reads the record once. Fails only if there can be no verdict, as when a file cannot be read. */
MUST_CHECK int verify_run(const struct run *run, const struct verify_request *request,
			  struct verification *out, struct error *err);

const char *integrity_name(enum integrity integrity);

/* Adds a public key, or those in the file of that name. */
MUST_CHECK int trust_key(struct strv *keys, const char *key_or_file, struct error *err);

/* Adds the state directory's, newest first. With `create`, there is then at least one. */
MUST_CHECK int trust_own_keys(struct strv *keys, bool create, struct error *err);
