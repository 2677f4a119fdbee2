/*
 * The certificates that an upstream's chain may end in. Parsing a system's whole bundle takes
 * longer than a launch, so only those are parsed that a chain names.
 */
#pragma once

#include <openssl/types.h>

#define ANCHORS_TEXT_MAX (16u << 20)

/* Takes a descriptor of PEM text, to be read when first needed. */
void anchors_add_file(int fd);

/* For SSL_CTX_set_cert_verify_callback(). */
int anchors_verify(X509_STORE_CTX *context, void *arg);
