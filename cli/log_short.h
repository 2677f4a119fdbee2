/* agentrun log --short */
#pragma once

#include <jansson.h>

/* Prints the event in words, unless it is routine or is traffic that has had its line already. */
void short_print(json_t *event);

/* Prints the totals, and forgets all. */
void short_sum_up(void);
