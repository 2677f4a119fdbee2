/* Variables, quotes and escapes in the words of a Dockerfile. */
#pragma once

#include <jansson.h>

#include "base/error.h"

#define VARIABLES_WORD_MAX (1U << 20) /* bytes, once it is expanded */
#define VARIABLES_WORK_MAX (64U << 20)

struct variables {
	const json_t *values; /* an object of strings */
	char escape;
	/*
	 * Bytes written and compared so far. One count serves a whole Dockerfile, since a few lines
	 * can double a value, or repeat a costly match, many times.
	 */
	size_t *work;
};

/* Replaces $NAME and ${NAME...}, and removes quotes and escapes. *out is to be freed. */
MUST_CHECK int variables_expand(const struct variables *variables, const char *word, char **out,
				struct error *err);

/* The same for a heredoc, in which quotes are plain text. */
MUST_CHECK int variables_expand_text(const struct variables *variables, const char *text,
				     char **out, struct error *err);

/* Adds to the work; fails once there is too much. */
MUST_CHECK int variables_charge(const struct variables *variables, size_t work, struct error *err);
