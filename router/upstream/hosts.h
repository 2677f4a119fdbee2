/* The text of /etc/hosts, which c-ares cannot open once the root is empty. Pure. */
#pragma once

#include <stddef.h>

#include "policy/decide/addr.h"

/* Stores the first @max addresses that @text gives a normalised @name, and returns how many. */
size_t hosts_find(const char *text, size_t len, const char *name, struct addr *out, size_t max);
