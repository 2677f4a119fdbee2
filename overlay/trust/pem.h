/* Certificates in PEM text. */
#pragma once

#include <stddef.h>

#define PEM_BEGIN "-----BEGIN CERTIFICATE-----"
#define PEM_END "-----END CERTIFICATE-----"

/* The base64 of the next certificate, and its length; or NULL. Moves `*text` past it. */
const char *pem_next(const char **text, size_t *len);
