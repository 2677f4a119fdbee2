/* Takes the credentials out of a user's settings. */
#pragma once

#include <jansson.h>

#include "base/strv.h"

/* Changes `document` in place, and appends the key of each value that it changed or removed. */
void scrub(json_t *document, struct strv *keys);
