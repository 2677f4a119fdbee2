/* What a registry says when it wants a login or turns a request down. */
#pragma once

#include <stdbool.h>

#include "base/buf.h"

struct challenge {
	bool basic, bearer;
	char *realm, *service; /* of the bearer challenge; each may be NULL */
};

/* `text` is the value of WWW-Authenticate (RFC 9110), which may list several challenges. */
void challenge_parse(struct challenge *challenge, const char *text);
void challenge_free(struct challenge *challenge);
#define AUTO_CHALLENGE __attribute__((cleanup(challenge_free)))

/* The token in a token service's answer, to be freed; NULL if none is fit for a header. */
char *challenge_token(const struct buf *body);

/* The reason in the body of an error, to be freed; "" if it gives none. */
char *challenge_reason(const struct buf *body);
