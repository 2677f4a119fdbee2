/* Events and amounts in words, for `status` and `log --short`. */
#pragma once

#include <jansson.h>
#include <stdint.h>

#define WORDS_MAX 32
#define WORDS_COMMAND_MAX 200

/* "42s", "12m05s", "3h20m". Returns `out`. */
const char *words_duration(uint64_t ms, char out[static WORDS_MAX]);

/* The event's time of day, in the local zone. Returns `out`. */
const char *words_time(const json_t *event, char out[static WORDS_MAX]);

/* A verb and what it applies to, to be freed and not yet escaped. NULL for a routine event. */
char *words_event(const json_t *event);
