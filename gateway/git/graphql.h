/* What a GraphQL document asks for, in all of its operations, whichever is to run. Pure. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/cleanup.h"

/* A field at the top of a mutation. The operation's own name, and any alias, are the client's. */
struct graphql_mutation {
	char *field;
	char *input; /* NAME, if its arguments are exactly (input: $NAME); else NULL */
};

/* Starts as { 0 }. */
struct graphql_document {
	bool has_query;
	bool has_inner_alias; /* so a key below the top of the answer need not be that field */
	struct graphql_mutation *v;
	size_t n;
};

/* Returns NULL, or why it cannot be judged, as static text. It takes what every server reads alike.
 */
MUST_CHECK const char *graphql_parse(struct graphql_document *document, const char *text);
void graphql_free(struct graphql_document *document);
#define AUTO_GRAPHQL __attribute__((cleanup(graphql_free)))
