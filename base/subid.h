/* The ids that /etc/subuid and /etc/subgid give to the caller. */
#pragma once

#include <stdint.h>

#include "base/error.h"

/*
 * The start of the caller's first range of IDMAP_COUNT ids or more that holds neither 0 nor `own`.
 * Root needs no entry. Otherwise -ENOENT, and the message has the line to add.
 */
MUST_CHECK int subid_find(const char *file, uint32_t own, uint32_t *first, struct error *err);
