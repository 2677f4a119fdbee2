#include "router/relay/flow.h"

#include "policy/phase.h"
#include "router/router.h"
#include "router/upstream/dial.h"

/* Where the address is not known, any change to the rules on addresses might concern it. */
static bool address_stands(const struct flow *flow, const struct verdict *now, bool same_addresses)
{
	if (same_addresses || !now->upstream.name || join_serves(&now->upstream))
		return true;
	if (flow->state < FLOW_ADMITTED || now->service || router.policy->network.proxy.port)
		return false;
	return decide_resolved(router.policy, &now->upstream, &flow->peer,
			       host_addresses_near(&flow->peer))
		.allow;
}

/* A connection that nobody has read may have asked for any name. */
static bool names_stand(const struct flow *flow, const struct verdict *now)
{
	if (!now->check_claims || !flow->relayed)
		return true;
	if (!flow->check_claims)
		return false;
	return !flow->asked || decide_asked(router.policy, &flow->target, flow->asked).allow;
}

static bool stands(const struct flow *flow, const struct policy *previous, bool same_addresses)
{
	const struct target *target = &flow->target;
	const struct host_addresses *local =
		target->name ? NULL : host_addresses_near(&target->addr);
	/* A connection that no rule allowed was allowed once, by the user. */
	const bool by_rule = decide_connect(previous, target, local).allow;
	const struct verdict before = decide_granted(previous, target, local);
	const struct verdict now =
		(by_rule ? decide_connect : decide_granted)(router.policy, target, local);

	if (!now.allow || !before.allow || !target_same(&before.upstream, &now.upstream) ||
	    !before.service != !now.service)
		return false;
	if (now.service ? !phase_same_service(before.service, now.service) :
			  now.check_name && !flow->check_name)
		return false;
	if (!names_stand(flow, &now))
		return false;
	if (now.may_reach_service && !flow->may_reach_service && !target->name)
		return false;
	return address_stands(flow, &now, same_addresses);
}

void rejudge_flows(const struct policy *previous)
{
	bool same_addresses = phase_same_addresses(previous, router.policy);

	for (struct flow *flow = LIST_FIRST(&flows), *next; flow; flow = next) {
		next = LIST_NEXT(flow, link);
		if (!flow->inbound && !flow->unjudged && !stands(flow, previous, same_addresses))
			flow_cut(flow, "the policy changed");
	}
}
