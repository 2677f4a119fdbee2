/* TLS sessions with the agent and with an upstream. Each context is made on first use. */
#pragma once

#include <openssl/types.h>
#include <stdbool.h>

#include "base/buf.h"
#include "policy/decide/decide.h"

/* Versions of HTTP, as bits of a set. */
enum { VERSION_HTTP1 = 1, VERSION_HTTP2 = 2, VERSION_ANY = VERSION_HTTP1 | VERSION_HTTP2 };

struct tls_pose {
	const struct target *target;
	unsigned preferred; /* the version for a client that offers both */
};

/* Poses as a target. @pose must outlive the session. Another SNI is refused, and recorded. */
SSL *tls_accept(const struct tls_pose *pose);

/* Completes only with a server whose certificate is trusted, and is for @upstream. */
SSL *tls_connect(const struct target *upstream, unsigned versions);

/* The version that the handshake settled on, or 0. Takes NULL. */
unsigned tls_version(const SSL *ssl);

/* Whether the upstream asked for a client's certificate. */
bool tls_wants_certificate(const SSL *ssl);

/* Whether the certificate was why a handshake failed. */
bool tls_distrusted(const SSL *ssl);

/*
 * anchors.c: the certificates that an upstream's chain may end in. Parsing a system's whole bundle
 * takes longer than a launch, so only those are parsed that a chain names.
 */
#define ANCHORS_TEXT_MAX (16u << 20)

/* Takes a descriptor of PEM text, to be read when first needed. */
void anchors_add_file(int fd);

/* For SSL_CTX_set_cert_verify_callback(). */
int anchors_verify(X509_STORE_CTX *context, void *arg);

/* authority.c: the run's certificate authority. Its key is made here, and never leaves this
 * process's memory. */

/* Does ahead of time the slow part of authority_create(): OpenSSL's first key. */
void authority_prepare(void);

/* Makes the authority, and adds its certificate to @pem. */
MUST_CHECK bool authority_create(const char *run_id, struct buf *pem);

/* Gives @ssl a certificate for the name or address of @target. */
MUST_CHECK bool authority_certify(SSL *ssl, const struct target *target);
