#include "router/upstream/private.h"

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
	struct event *resume;
};

void service_lookup_cancel(struct service_lookup *s)
{
	if (!s)
		return;
	resolve_cancel(&s->lookup);
	event_free(s->resume);
	policy_free(s->policy);
	free(s);
}

static void on_resolved(const struct resolved *answer, void *arg)
{
	struct service_lookup *s = arg;

	for (size_t i = 0; i < answer->count; i++)
		s->found |= addr_equal(&answer->addrs[i], &s->addr) ||
			    addr_equal(&answer->addrs[i], &s->v4);
	event_active(s->resume, EV_TIMEOUT, 0);
}

/* A name that the policy pins or denies is never looked up. */
static bool may_look_up(const struct policy *policy, const struct rule *host)
{
	return host->host.kind == HOST_NAME && !host->service->upstream.url &&
	       decide_lookup(policy, host->host.name).allow;
}

static void on_next_host(int fd, short what, void *arg)
{
	struct service_lookup *s = arg;
	const struct rules *hosts = &s->policy->service_hosts;

	while (!s->found && s->next < hosts->n) {
		s->asked = &hosts->v[s->next++];
		if (may_look_up(s->policy, s->asked)) {
			resolve_start(s->asked->host.name, &s->lookup);
			return;
		}
	}
	s->done(s->found ? s->asked : NULL, s->arg);
	service_lookup_cancel(s);
}

struct service_lookup *service_lookup_start(const struct addr *addr, service_lookup_done *done,
					    void *arg)
{
	struct service_lookup *s = xmalloc(sizeof(*s));

	*s = (struct service_lookup){
		.addr = *addr,
		.v4 = *addr,
		.done = done,
		.arg = arg,
		.policy = policy_hold(router.policy),
		.lookup = { .answered = on_resolved, .arg = s },
		.resume = router_timer(on_next_host, s),
	};
	(void)addr_embedded_v4(addr, &s->v4);
	event_active(s->resume, EV_TIMEOUT, 0);
	return s;
}
