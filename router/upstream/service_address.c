#include "router/upstream/service_address.h"

#include "base/alloc.h"
#include "router/router.h"
#include "router/upstream/resolve.h"

struct service_lookup {
	struct addr addr, v4; /* the second is what the first leads to */
	service_lookup_done *done;
	void *arg;

	struct policy *policy;
	size_t next;		  /* among its service_hosts */
	const struct rule *asked; /* the one being looked up */
	bool found;
	struct resolve_wait lookup;
	struct event *soon;
};

void service_lookup_cancel(struct service_lookup *d)
{
	if (!d)
		return;
	resolve_cancel(&d->lookup);
	event_free(d->soon);
	policy_free(d->policy);
	free(d);
}

static void on_resolved(const struct resolved *answer, void *arg)
{
	struct service_lookup *d = arg;

	for (size_t i = 0; i < answer->count; i++)
		d->found |= addr_equal(&answer->addrs[i], &d->addr) ||
			    addr_equal(&answer->addrs[i], &d->v4);
	event_active(d->soon, EV_TIMEOUT, 0);
}

/* A name that the policy pins or denies is never looked up. */
static bool may_look_up(const struct policy *policy, const struct rule *host)
{
	return host->host.kind == HOST_NAME && !host->service->upstream.url &&
	       decide_lookup(policy, host->host.name).allow;
}

static void on_soon(int fd, short what, void *arg)
{
	struct service_lookup *d = arg;
	const struct rules *hosts = &d->policy->service_hosts;

	while (!d->found && d->next < hosts->n) {
		d->asked = &hosts->v[d->next++];
		if (may_look_up(d->policy, d->asked)) {
			resolve_start(d->asked->host.name, &d->lookup);
			return;
		}
	}
	d->done(d->found ? d->asked : NULL, d->arg);
	service_lookup_cancel(d);
}

struct service_lookup *service_lookup_start(const struct addr *addr, service_lookup_done *done,
					    void *arg)
{
	struct service_lookup *d = xmalloc(sizeof(*d));

	*d = (struct service_lookup){
		.addr = *addr,
		.v4 = *addr,
		.done = done,
		.arg = arg,
		.policy = policy_hold(router.policy),
		.lookup = { .answered = on_resolved, .arg = d },
		.soon = router_timer(on_soon, d),
	};
	(void)addr_embedded_v4(addr, &d->v4);
	event_active(d->soon, EV_TIMEOUT, 0);
	return d;
}
