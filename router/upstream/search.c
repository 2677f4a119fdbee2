#include "router/upstream/resolve.h"

#include <stdio.h>
#include <string.h>

#include "router/router.h"
#include "router/upstream/private.h"

static size_t count_dots(const char *name)
{
	size_t dots = 0;

	for (; *name; name++)
		dots += *name == '.';
	return dots;
}

static size_t domains_for(const char *name)
{
	const struct resolv_conf *conf = resolve_conf();

	return count_dots(name) < conf->ndots && !name_is_localhost(name) ? conf->n_domains : 0;
}

static bool append_domain(const char *name, size_t n, char out[static NAME_TEXT_MAX])
{
	return snprintf(out, NAME_TEXT_MAX, "%s.%s", name, resolve_conf()->domains[n]) <
	       NAME_TEXT_MAX;
}

bool search_next(const char *name, size_t *step, char out[static NAME_TEXT_MAX])
{
	const size_t domains = domains_for(name), as_given = strchr(name, '.') ? 0 : domains;

	while (*step <= domains) {
		size_t n = (*step)++;

		if (n == as_given)
			return snprintf(out, NAME_TEXT_MAX, "%s", name) > 0;
		if (append_domain(name, n - (n > as_given), out) &&
		    !decide_is_spoken_for(router.policy, out))
			return true;
	}
	return false;
}

bool search_complete(const char *name, char out[static NAME_TEXT_MAX])
{
	if (strchr(name, '.') || domains_for(name) == 0 ||
	    strcmp(decide_lookup(router.policy, name).reason, REASON_NOT_ALLOWED) != 0)
		return false;
	for (size_t n = 0; n < domains_for(name); n++)
		if (append_domain(name, n, out) && decide_lookup(router.policy, out).allow)
			return true;
	return false;
}
