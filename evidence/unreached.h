/* For the summary: destinations that the policy allowed, and that the host then could not reach. */
#pragma once

#include <jansson.h>
#include <stdint.h>

#include "base/strv.h"

#define UNREACHED_SHOWN 5
#define UNREACHED_TEXT_MAX 280

/* Starts zeroed. */
struct unreached {
	struct unreached_target {
		char target[UNREACHED_TEXT_MAX], cause[UNREACHED_TEXT_MAX];
		uint64_t count;
	} shown[UNREACHED_SHOWN];
	size_t used;
	uint64_t others;
	char withheld[UNREACHED_TEXT_MAX]; /* the first host whose TXT or SRV records were */
	const char *unused_proxy; /* the caller's variable for a proxy, if the policy has none */
};

/* Takes note of any event. */
void unreached_add(struct unreached *u, const json_t *event);

/* The lines hold the agent's text, and are not escaped. */
void unreached_describe(const struct unreached *u, const char *run, struct strv *lines);
