/* Replaces what changes on each run, such as dates and request ids, with "#". Pure, and linear. */
#pragma once

#include <stdbool.h>

#include "base/buf.h"

#define VOLATILE_WORD_MAX 160

/* Starts as { 0 }. */
struct volatile_filter {
	bool keep_digests; /* long hexadecimal numbers name content here */
	char word[VOLATILE_WORD_MAX + 1];
	size_t len;
	enum { AFTER_OTHER, AFTER_KEY, AFTER_KEY_AND_SIGN, AFTER_DATE, AFTER_LABEL } after;
};

/* Adds to @out all but a word that may go on. A call with @len 0 ends the text. */
void volatile_filter_feed(struct volatile_filter *f, const char *data, size_t len, struct buf *out);
