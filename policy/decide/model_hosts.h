/* The well-known model APIs, and those that a policy reaches with no guard. */
#pragma once

#include "policy/policy.h"

/* The rows of model_hosts.def. Ends with an empty one. */
extern const struct model_api {
	const char *host; /* may hold "*" */
	enum service_kind kind;
	const char *policy; /* the shipped one that guards it, or NULL */
} model_apis[];

bool model_host_is_known(const char *name);

struct unguarded_api {
	const struct model_api *api;
	const char *host;	       /* as the policy names it, or else as the row does */
	const char *rule;	       /* that leads there */
	const struct service *service; /* whose rule that is, or NULL */
};

/* One entry for each row that is reached. Returns their number; free `*out`. */
size_t model_find_unguarded(const struct policy *p, struct unguarded_api **out);

/* One line that names the first such API and the fix, to be freed; or NULL. */
char *model_unguarded_warning(const struct policy *p);
