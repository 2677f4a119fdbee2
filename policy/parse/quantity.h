/* Numbers with units, as people write them. */
#pragma once

#include <stdint.h>

#include "base/error.h"

/* "90", "30 min", "1.5h", "1h30m". A bare number is seconds. */
MUST_CHECK int quantity_parse_duration(const char *text, uint64_t *ms, struct error *err);

/* In the largest unit that divides it, such as "90m". To be freed. */
char *quantity_format_duration(uint64_t ms);

/* "4G", "4GiB", "1.5 GB", "512Mi". Each unit is a power of 1024, and a bare number is bytes. */
MUST_CHECK int quantity_parse_size(const char *text, uint64_t *bytes, struct error *err);

/* In the largest unit that divides it, such as "1536M". To be freed. */
char *quantity_format_size(uint64_t bytes);
