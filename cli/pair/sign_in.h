/*
 * An agent's sign-in: STATE/logins/AGENT.json, which sign_in.c describes. Whoever changes one
 * holds the lock, since a refresh token works only once.
 */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <time.h>

#include "base/error.h"

#define SIGN_IN_FOLDER "logins"
#define SIGN_IN_FORMAT 1

/* Waits for the lock on the folder that holds `path`. Returns a descriptor that keeps it. */
MUST_CHECK int sign_in_lock(const char *path, struct error *err);

/* -ENOENT if there is none. */
MUST_CHECK int sign_in_load(const char *path, json_t **sign_in, struct error *err);
MUST_CHECK int sign_in_save(const char *path, const json_t *sign_in, struct error *err);

/* Never, for one that is a plain key. */
bool sign_in_ends_by(const json_t *sign_in, time_t when);

/* The `exp` of a token that is a JWT, in seconds since 1970; else 0. */
json_int_t sign_in_expiry_of(const char *token);
