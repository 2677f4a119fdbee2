/* Writing events, which a busy gateway does twice for each request. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#include "base/buf.h"

/*
 * Adds an object's members, compact and without its braces, as jansson would with these further
 * `flags`. It is several times quicker on the plain texts and counts that most events are made of.
 */
MUST_CHECK bool json_add_members(struct buf *out, const json_t *object, size_t flags);

/* Appends json_from_text() of any bytes, as a JSON string. */
void json_add_text(struct buf *out, const char *text);

/* How many of the first bytes JSON spells as they are, even when it keeps to ASCII. */
size_t json_plain_span(const char *text, size_t len);
