/* Turns the bytes of an INI file into section headers and keys, in order. */
#pragma once

#include <stddef.h>

#include "base/error.h"

struct reader_line {
	unsigned number;
	const char *section; /* for a header; else NULL */
	const char *key;
	char *value; /* all that follows the "=", with any comment; may be edited */
};

typedef int reader_fn(const struct reader_line *line, void *arg, struct error *err);

/* Stops at the first failure, of `fn` or of the syntax. `line` is where; 0 for the whole file. */
MUST_CHECK int reader_parse(const char *bytes, size_t len, reader_fn *fn, void *arg, unsigned *line,
			    struct error *err);
