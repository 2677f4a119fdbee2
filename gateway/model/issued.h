/* The ids of what one provider made for this run: all the stored objects that it may name. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Past this many, new ids are not kept, and so not accepted. */
#define ISSUED_MAX (1u << 20)

/* Only a URL of the provider's own making may stand for media: some ids echo the client. */
enum issued_kind { ISSUED_ID, ISSUED_URL };

/* Starts as { 0 }. */
struct issued {
	void *tree;
	size_t n;
};

void issued_add(struct issued *issued, enum issued_kind kind, const char *id);
bool issued_has(const struct issued *issued, enum issued_kind kind, const char *id);
void issued_free(struct issued *issued);
