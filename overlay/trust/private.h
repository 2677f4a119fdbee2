/* The formats that trust.c reads and writes. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/buf.h"

/* In TRUST_DIR. */
#define ADDED "ca.pem"	    /* our certificates */
#define ALL "ca-bundle.pem" /* and the system's with them */
#define CHROMIUM_POLICY "chromium.json"
#define FIREFOX_POLICY "firefox.json"

/* browsers.c: writes both policies into `dir`, for the certificates in `pem`. */
MUST_CHECK int browsers_write_policies(int dir, const char *pem);

/* pem.c: certificates in PEM text. */
#define PEM_BEGIN "-----BEGIN CERTIFICATE-----"
#define PEM_END "-----END CERTIFICATE-----"

/* The base64 of the next certificate, and its length; or NULL. Moves `*text` past it. */
const char *pem_next(const char **text, size_t *len);

/* keystore.c: java's list of trusted certificates, in the JKS format, which every version of Java
 * reads. */

/* Whether these bytes are in that format, and not PKCS #12. */
bool keystore_is_jks(const struct buf *store);

/* Adds each certificate of `pem` to an empty or JKS store, under Java's default password. */
void keystore_add(struct buf *store, const char *pem);
