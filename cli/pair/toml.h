/* TOML, to and from JSON values. Dates, infinities and NaN are read as texts. */
#pragma once

#include <jansson.h>

#include "base/buf.h"
#include "base/error.h"

/* `text` has LF line endings. A message starts with the number of the line. */
MUST_CHECK int toml_read(const char *text, json_t **out, struct error *err);

/* One line for each key, with tables written inline. Nulls are left out. */
void toml_write(struct buf *out, json_t *table);
