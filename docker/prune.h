/* The filters that choose by age, or by yes and no. */
#pragma once

#include "docker/fields.h"

/* Seconds since 1970 of a time as RFC 3339 writes it; 0 for any other text. */
int64_t time_parse(const char *text);

/* `until`, as such seconds: it may also be a duration before now. Infinite if there is none. */
MUST_CHECK int filters_until(const json_t *filters, double *until, struct error *err);

/* True if there is no filter of this name, or it asks for this value. */
bool filters_flag(const json_t *filters, const char *name, bool value);
