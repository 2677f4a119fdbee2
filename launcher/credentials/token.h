/* What a run's identity token says. `agentrun keys sign` signs it, so a launch needs no OpenSSL. */
#pragma once

#include <jansson.h>

#include "launcher/core/plan.h"

#define TOKEN_LIFE_S 300
#define TOKEN_RENEW_S 240 /* the age at which one is replaced */
#define TOKEN_TRUST_DOMAIN "agentrun.local"

/* The run's SPIFFE ID, to be freed. */
char *token_subject(const struct launch_plan *plan);

/* The claims of a new JWT-SVID for this service. */
json_t *token_claims(const struct launch_plan *plan, const struct service *service);

/* The `token` event for one that was signed. It holds no signature. */
json_t *token_event(const struct service *service, const char *token);

/* The header (0) or the claims (1) of a JWT, unverified; NULL if `text` is none. */
json_t *token_part(const char *text, unsigned index);
