/* What a look-up may tell the agent, and ask of the host, once decide_lookup() has allowed it. */
#include <string.h>

#include "policy/decide/decide.h"
#include "policy/decide/rules.h"

static bool is_specific(const struct rule *r, void *arg)
{
	return r->host.kind != HOST_ANY;
}

static bool singles_out(const struct rules *rules, const struct target *t)
{
	return rules_find(rules, t, is_specific, NULL) != NULL;
}

static bool is_spoken_for(const struct policy *p, const struct target *t)
{
	return singles_out(&p->network.tripwire, t) || singles_out(&p->network.deny, t) ||
	       singles_out(&p->network.map, t) || singles_out(&p->service_hosts, t);
}

bool decide_is_spoken_for(const struct policy *p, const char *name)
{
	return is_spoken_for(p, &(struct target){ .name = name });
}

bool decide_is_own_loopback(const struct policy *p, const char *name)
{
	const struct target t = { .name = name };

	return name_is_localhost(name) && !is_spoken_for(p, &t) &&
	       !singles_out(&p->network.allow, &t);
}

bool decide_may_show_name(const struct policy *p, const char *name)
{
	const struct target t = { .name = name };
	const struct rule *r = rules_match_host(&p->service_hosts, &t);

	if (singles_out(&p->network.tripwire, &t) || singles_out(&p->network.deny, &t))
		return false;
	if (!r)
		return !rules_match_host(&p->network.map, &t);
	return !r->service->upstream.url || strcmp(r->service->upstream.host.name ?: "", name) == 0;
}

bool decide_may_show_records(const struct policy *p, const char *name)
{
	return singles_out(&p->network.allow, &(struct target){ .name = name }) &&
	       strcmp(decide_lookup(p, name).reason, REASON_ALLOWED) == 0;
}

bool decide_may_show(const struct policy *p, const struct addr *addr,
		     const struct host_addresses *local)
{
	return !addr_is_private(addr) && local->n == 0 &&
	       !is_spoken_for(p, &(struct target){ .addr = *addr });
}
