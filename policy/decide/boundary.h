/* The boundary class: how tight a sandbox is, and why it is no tighter. */
#pragma once

#include <jansson.h>

#include "policy/policy.h"

/* Starts as BOUNDARY_INIT, the tightest, and each reason can only loosen it. */
struct boundary {
	enum boundary_class class;
	json_t *reasons; /* {class, cause, where, text}, or NULL while there is none */
};
#define BOUNDARY_INIT                                                                              \
	{                                                                                          \
		.class = CLASS_OFFLINE                                                             \
	}

/* Notes that, because of what is at `where`, the class is `class` at best. */
void boundary_loosen(struct boundary *b, enum boundary_class class, const char *cause,
		     const char *where, const char *format, ...) PRINTF_LIKE(5, 6);

/* Whether policy.harmless lists this path, variable, header or model. */
bool boundary_is_harmless(const struct policy *p, const char *name);

/* Adds what follows from the policy's network rules and services. */
void boundary_see_policy(struct boundary *b, const struct policy *p);

/* Fails, naming the causes and what to do, if the class is looser than `expect`. */
MUST_CHECK int boundary_require(const struct boundary *b, enum boundary_class expect,
				struct error *err);

void boundary_free(struct boundary *b);
#define AUTO_BOUNDARY __attribute__((cleanup(boundary_free)))

/* A new object: destinations, services, published, live_authority, inference and kernel. */
json_t *boundary_reach(const struct policy *p);
