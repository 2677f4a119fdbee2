/*
 * Long-lived keys: STATE/keys/PURPOSE.N.json, where the highest N is in use and the others were
 * retired by rotation. A key is 32 random bytes, from which its user derives what it needs.
 */
#pragma once

#include <jansson.h>
#include <stddef.h>
#include <stdint.h>

#include "evidence/runs.h"

#define KEY_FORMAT 1
#define KEY_SEED_SIZE 32

#define KEY_IDENTITY "identity" /* ES256, for tokens */
#define KEY_RECORD "record"	/* Ed25519, for records */

struct stored_key {
	uint8_t seed[KEY_SEED_SIZE]; /* wipe it after use */
	unsigned generation;
	int64_t created; /* seconds since 1970 */
};

/* The key in use. The first one is made on demand; racing callers all get the same. */
MUST_CHECK int keys_current(const struct state *state, const char *purpose, struct stored_key *out,
			    struct error *err);

/* Every key, newest first; there may be none. Release them with keys_free(). */
MUST_CHECK int keys_list(const struct state *state, const char *purpose, struct stored_key **out,
			 size_t *count, struct error *err);
void keys_free(struct stored_key *keys, size_t count);

/* Puts a new key in use. */
MUST_CHECK int keys_rotate(const struct state *state, const char *purpose, struct error *err);

/* Deletes the retired keys. */
MUST_CHECK int keys_prune(const struct state *state, const char *purpose, struct error *err);

/* identity.c: identity keys as ES256 (RFC 7518). This needs OpenSSL, so it is for agentrun-keys
 * alone. */

/* The public key as a JWK, whose `kid` is its thumbprint (RFC 7638). */
MUST_CHECK int identity_public_key(const struct stored_key *key, json_t **out, struct error *err);

/* A JWT with these claims, to be freed. */
MUST_CHECK int identity_sign(const struct stored_key *key, const json_t *claims, char **out,
			     struct error *err);
