/* Host names, normalised once: lower case, no final dot. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define NAME_TEXT_MAX 254 /* with the NUL */

/*
 * Normalises `len` untrusted bytes. False unless they are labels of 1 to 63 letters, digits, "-"
 * and "_". Also false when the last label is a number ("127.1", "0x7f000001", "192.0.2.1"), which
 * a resolver would read as an address: try addr_parse() first where an address may stand.
 */
bool name_normalise(const char *text, size_t len, char out[static NAME_TEXT_MAX]);

/* These names mean loopback whatever a resolver says (RFC 6761), so no look-up is needed. */
bool name_is_localhost(const char *name);
