/* TLS sessions with the agent and with an upstream. Each context is made on first use. */
#pragma once

#include <openssl/types.h>
#include <stdbool.h>

#include "policy/decide/decide.h"

/* Poses as @target, which must outlive the session. Another SNI is refused, and recorded. */
SSL *tls_accept(const struct target *target);

/* Completes only with a server whose certificate is trusted, and is for @upstream. */
SSL *tls_connect(const struct target *upstream);

/* Whether the certificate was why a handshake failed. */
bool tls_distrusted(const SSL *ssl);
