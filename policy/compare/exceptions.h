/* The differences between two policies that someone has accepted, each until a date. */
#pragma once

#include "policy/compare/compare.h"

struct exception {
	char *name;
	char *first, *second; /* as in struct difference */
	char *reason;
	char *expires; /* YYYY-MM-DD: the last day on which it holds */
	unsigned line;
	bool used;
};

struct exceptions {
	struct exception *v;
	size_t n;
};

/* `file` is for messages. Free `out` whatever the result. */
MUST_CHECK int exceptions_parse(const char *file, const char *text, size_t len,
				struct exceptions *out, struct error *err);
void exceptions_free(struct exceptions *list);

/* Marks those that list this difference as used, and returns the last to expire; or NULL. */
const struct exception *exceptions_match(struct exceptions *list, const struct difference *d);
