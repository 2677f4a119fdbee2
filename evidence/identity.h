/* Identity keys as ES256 (RFC 7518). This needs OpenSSL, so it is for agentrun-keys alone. */
#pragma once

#include <jansson.h>

#include "evidence/keys.h"

/* The public key as a JWK, whose `kid` is its thumbprint (RFC 7638). */
MUST_CHECK int identity_public_key(const struct stored_key *key, json_t **out, struct error *err);

/* A JWT with these claims, to be freed. */
MUST_CHECK int identity_sign(const struct stored_key *key, const json_t *claims, char **out,
			     struct error *err);
