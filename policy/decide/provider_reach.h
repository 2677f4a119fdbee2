/*
 * Where [network] lets a model's provider go on the agent's behalf. Only `allow` counts: the
 * provider knows nothing of a `map`, and would pass a service's rules by.
 */
#pragma once

#include "policy/decide/decide.h"

/* Refuses any URL that two parsers may take for different hosts. The verdict has no upstream. */
struct verdict provider_decide_url(const struct policy *p, const char *url);

/* Whether a normalised name, and every name beneath it, is allowed on ports 80 and 443. */
bool provider_may_have_domain(const struct policy *p, const char *name);

bool provider_may_go_anywhere(const struct policy *p);

/* The rules, as a provider's filter takes them: each domain covers all beneath it. */
struct provider_reach {
	bool anywhere;
	struct strv domains;  /* those that are allowed whole */
	struct strv excluded; /* if not empty, all but these is allowed */
};

struct provider_reach *provider_reach(const struct policy *p);
void provider_reach_free(struct provider_reach *reach);

/* Whether `name` is `domain`, or beneath it. */
bool name_is_within(const char *name, const char *domain);
