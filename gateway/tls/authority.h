/* The run's certificate authority. Its key is made here, and never leaves this process's memory. */
#pragma once

#include <openssl/types.h>
#include <stdbool.h>

#include "base/buf.h"
#include "policy/decide/decide.h"

/* Does ahead of time the slow part of authority_create(): OpenSSL's first key. */
void authority_prepare(void);

/* Makes the authority, and adds its certificate to @pem. */
MUST_CHECK bool authority_create(const char *run_id, struct buf *pem);

/* Gives @ssl a certificate for the name or address of @target. */
MUST_CHECK bool authority_certify(SSL *ssl, const struct target *target);
