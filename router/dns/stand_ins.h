/*
 * Synthetic addresses. Each allowed name that the agent looks up gets the next address of
 * 198.18.0.0/15 and keeps it for the run, so that a packet's address tells which name was meant.
 */
#pragma once

#include <stdbool.h>

#include "policy/decide/addr.h"

#define STAND_IN_FIRST 0xc6120001u /* 198.18.0.1 */
#define STAND_INS_MAX 65536

/* The address of a normalised name: 1 if it is new, 0 if known, -ENOSPC past STAND_INS_MAX. */
int stand_in_assign(const char *name, struct addr *out);

/* The name behind an address, or NULL. It lives as long as the process. */
const char *stand_in_find(const struct addr *addr);
