/* Java's list of trusted certificates, in the JKS format, which every version of Java reads. */
#pragma once

#include <stdbool.h>

#include "base/buf.h"

/* Whether these bytes are in that format, and not PKCS #12. */
bool keystore_is_jks(const struct buf *store);

/* Adds each certificate of `pem` to an empty or JKS store, under Java's default password. */
void keystore_add(struct buf *store, const char *pem);
