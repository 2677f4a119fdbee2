#include "policy/decide/decide.h"

#include <string.h>

#include "base/text.h"
#include "policy/decide/rules.h"

#define PORT_WORDS (65536 / 64)

static struct verdict verdict(bool allow, const char *reason, const struct rule *r)
{
	return (struct verdict){ .allow = allow,
				 .reason = reason,
				 .rule = r ? r->text : "default" };
}

static struct verdict refuse(const char *reason, const struct rule *r)
{
	return verdict(false, reason, r);
}

/* Rules about an IPv4 address also hold for the IPv6 forms that lead to it. */
static const struct rule *match_any_form(const struct rules *rules, const struct target *t)
{
	const struct rule *r = rules_match(rules, t);
	struct target v4 = *t;

	if (!r && !t->name && addr_embedded_v4(&t->addr, &v4.addr))
		r = rules_match(rules, &v4);
	return r;
}

static bool has_every_port(const struct rule *r, void *arg)
{
	return r->ports.first == 1 && r->ports.last == UINT16_MAX;
}

/* A packet without a port, such as a ping, is an attempt on the whole host. */
static const struct rule *match_tripwire(const struct rules *rules, const struct target *t)
{
	return t->port ? match_any_form(rules, t) : rules_find(rules, t, has_every_port, NULL);
}

/* The first two steps of every verdict. `reason` is NULL when neither applies. */
static struct verdict forbidden(const struct policy_network *net, const struct target *t)
{
	const struct rule *r = match_tripwire(&net->tripwire, t);

	if (r)
		return refuse(REASON_TRIPWIRE, r);
	r = match_any_form(&net->deny, t);
	return refuse(r ? REASON_DENIED : NULL, r);
}

static bool is_local(const struct host_addresses *local, const struct addr *addr)
{
	struct addr v4 = *addr;

	(void)addr_embedded_v4(addr, &v4);
	for (size_t i = 0; local && i < local->n; i++)
		if (addr_equal(&local->v[i], addr) || addr_equal(&local->v[i], &v4))
			return true;
	return false;
}

/* Whether `t`, an address, is private and the policy does not list it as meant. */
static bool off_limits(const struct policy_network *net, const struct target *t,
		       const struct host_addresses *local)
{
	const struct rule *r;

	if (!addr_is_private(&t->addr) && !is_local(local, &t->addr))
		return false;
	if (match_any_form(&net->private, t))
		return false;
	r = rules_match(&net->allow, t);
	return !r || r->host.kind != HOST_RANGE;
}

static struct verdict follow_map(const struct rule *r, const struct target *t)
{
	struct verdict v = verdict(true, REASON_MAPPED, r);

	v.upstream = (struct target){ t->proto, r->to.name, r->to.range.addr, t->port };
	if (r->to_ports.first != r->to_ports.last)
		v.upstream.port = (uint16_t)(r->to_ports.first + (t->port - r->ports.first));
	else if (r->to_ports.first)
		v.upstream.port = r->to_ports.first;
	return v;
}

static struct verdict enter_service(const struct rule *r, const struct target *t)
{
	const struct service_upstream *to = &r->service->upstream;
	struct verdict v = verdict(true, REASON_SERVICE, r);

	v.service = r->service;
	v.upstream = *t;
	if (to->url)
		v.upstream =
			(struct target){ t->proto, to->host.name, to->host.range.addr, to->port };
	if (to->host.name && name_is_localhost(to->host.name))
		v.upstream = (struct target){ t->proto, NULL, addr_from_v4(0x7f000001), to->port };
	return v;
}

const struct rule *decide_claim(const struct policy *p, const struct target *t)
{
	struct target v4 = *t;

	if (!t->name)
		(void)addr_embedded_v4(&t->addr, &v4.addr);
	return rules_match_host(&p->service_hosts, t) ?: rules_match_host(&p->service_hosts, &v4);
}

/*
 * A server on loopback or in another run is no other map's or service's real host. With one map,
 * there is no other.
 */
static enum claims_check claims_check_for(const struct policy *p, const struct verdict *v)
{
	const struct policy_network *net = &p->network;
	const struct target *to = &v->upstream;
	bool mapped = strcmp(v->reason, REASON_MAPPED) == 0;
	bool forbids = rules_have_names(&net->tripwire) || rules_have_names(&net->deny);

	if (to->proto != PROTO_TCP || v->check_name)
		return CLAIMS_UNCHECKED;
	if (mapped &&
	    (to->name ? !!text_after(to->name, HOST_RUN_PREFIX) : addr_is_loopback(&to->addr)))
		return forbids ? CLAIMS_LENIENT : CLAIMS_UNCHECKED;
	if (forbids || rules_have_names(&p->service_hosts) ||
	    (rules_have_names(&net->map) && net->map.n > mapped))
		return CLAIMS_STRICT;
	return CLAIMS_UNCHECKED;
}

/* `fallback`, unless NULL, allows what no rule matches. */
static struct verdict judge_target_or(const struct policy *p, const struct target *t,
				      const struct host_addresses *local,
				      const struct rule *fallback)
{
	const struct policy_network *net = &p->network;
	struct verdict v = forbidden(net, t);
	struct target address = *t;
	const struct rule *r;

	if (v.reason)
		return v;
	r = rules_match(&p->service_hosts, t);
	if (r)
		return enter_service(r, t);
	r = decide_claim(p, t);
	if (r)
		return refuse(REASON_CLAIMED, r);
	r = rules_match(&net->map, t);
	if (r)
		return follow_map(r, t);
	r = rules_match_host(&net->map, t);
	if (r)
		return refuse(REASON_CLAIMED, r);
	r = rules_match(&net->allow, t) ?: fallback;
	if (!r)
		return refuse(REASON_NOT_ALLOWED, NULL);

	if (t->name && name_is_localhost(t->name))
		address = (struct target){ t->proto, NULL, addr_from_v4(0x7f000001), t->port };
	if (!address.name && off_limits(net, &address, local))
		return refuse(REASON_PRIVATE, NULL);
	v = verdict(true, REASON_ALLOWED, r);
	v.upstream = *t;
	v.check_name = t->name != NULL;
	v.may_reach_service = p->service_hosts.n > 0 && !host_is_one(&r->host);
	return v;
}

static struct verdict judge_target(const struct policy *p, const struct target *t,
				   const struct host_addresses *local)
{
	return judge_target_or(p, t, local, NULL);
}

struct verdict decide_connect(const struct policy *p, const struct target *t,
			      const struct host_addresses *local)
{
	struct verdict v = judge_target(p, t, local);

	if (v.allow && !v.service)
		v.check_claims = claims_check_for(p, &v);
	return v;
}

/* Stands for the user's yes to one host, on any TCP port. */
static const struct rule by_answer = { .proto = PROTO_TCP,
				       .ports = { 1, UINT16_MAX },
				       .text = (char *)RULE_ASK };

struct verdict decide_granted(const struct policy *p, const struct target *t,
			      const struct host_addresses *local)
{
	bool may_ask = p->network.ask && t->proto == PROTO_TCP && t->port;
	struct verdict v = judge_target_or(p, t, local, may_ask ? &by_answer : NULL);

	if (v.allow && !v.service)
		v.check_claims = claims_check_for(p, &v);
	if (v.rule == by_answer.text)
		v.reason = REASON_ASK;
	return v;
}

bool target_same(const struct target *a, const struct target *b)
{
	if (a->port != b->port || !a->name != !b->name)
		return false;
	return a->name ? strcmp(a->name, b->name) == 0 : addr_equal(&a->addr, &b->addr);
}

struct verdict decide_asked(const struct policy *p, const struct target *t, const char *name)
{
	const struct target asked = { t->proto, name, .port = t->port };
	struct verdict own, v = judge_target(p, &asked, NULL);

	if (strcmp(v.reason, REASON_TRIPWIRE) == 0 || strcmp(v.reason, REASON_DENIED) == 0 ||
	    strcmp(v.reason, REASON_CLAIMED) == 0)
		return v;
	if (!v.service && strcmp(v.reason, REASON_MAPPED) != 0)
		return verdict(true, REASON_ALLOWED, NULL);
	own = judge_target(p, t, NULL);
	if (!v.service && own.allow && target_same(&own.upstream, &v.upstream))
		return v;
	return (struct verdict){ .reason = REASON_CLAIMED, .rule = v.rule };
}

struct verdict decide_resolved(const struct policy *p, const struct target *upstream,
			       const struct addr *addr, const struct host_addresses *local)
{
	const struct policy_network *net = &p->network;
	const struct target t = { upstream->proto, NULL, *addr, upstream->port };
	struct verdict v = forbidden(net, &t);

	if (v.reason)
		return v;
	if (off_limits(net, &t, local))
		return refuse(REASON_PRIVATE, NULL);
	v = verdict(true, REASON_ALLOWED, NULL);
	v.upstream = t;
	return v;
}

/* A look-up has no port, so it asks whether a rule has any port left that is not forbidden. */
struct closed_ports {
	uint64_t tcp[PORT_WORDS], udp[PORT_WORDS]; /* a bit for each */
};

/* The bits of `ports` that fall in one word, which must hold some. */
static uint64_t word_mask(struct ports ports, unsigned word)
{
	uint64_t mask = UINT64_MAX;

	if (word == ports.first / 64U)
		mask &= UINT64_MAX << ports.first % 64;
	if (word == ports.last / 64U)
		mask &= UINT64_MAX >> (63 - ports.last % 64);
	return mask;
}

/* Accepts no rule, so that it sees them all. */
static bool close_ports(const struct rule *r, void *arg)
{
	struct closed_ports *closed = arg;

	for (unsigned word = r->ports.first / 64; word <= r->ports.last / 64U; word++) {
		if (r->proto & PROTO_TCP)
			closed->tcp[word] |= word_mask(r->ports, word);
		if (r->proto & PROTO_UDP)
			closed->udp[word] |= word_mask(r->ports, word);
	}
	return false;
}

static bool has_open_port(const struct rule *r, void *arg)
{
	const struct closed_ports *closed = arg;
	const uint64_t *bits = r->proto == PROTO_UDP ? closed->udp : closed->tcp;
	struct ports ranges[2];
	size_t n = ports_expand(r->ports, ranges);

	for (size_t i = 0; i < n; i++)
		for (unsigned word = ranges[i].first / 64; word <= ranges[i].last / 64U; word++)
			if (word_mask(ranges[i], word) & ~bits[word])
				return true;
	return false;
}

struct verdict decide_lookup(const struct policy *p, const char *name)
{
	const struct policy_network *net = &p->network;
	const struct target t = { .name = name };
	const struct rules *opening = &net->allow;
	const char *reason = REASON_ALLOWED;
	struct closed_ports closed = { 0 };
	const struct rule *r;

	if (rules_match_host(&p->service_hosts, &t)) {
		opening = &p->service_hosts;
		reason = REASON_SERVICE;
	} else if (rules_match_host(&net->map, &t)) {
		opening = &net->map;
		reason = REASON_MAPPED;
	}
	rules_find(&net->tripwire, &t, close_ports, &closed);
	rules_find(&net->deny, &t, close_ports, &closed);
	r = rules_find(opening, &t, has_open_port, &closed);
	if (r)
		return verdict(true, reason, r);

	/* No connection will follow, so this is the attempt, whichever port the tripwire names. */
	r = rules_match_host(&net->tripwire, &t);
	if (r)
		return refuse(REASON_TRIPWIRE, r);
	r = rules_match_host(&net->deny, &t);
	return refuse(r ? REASON_DENIED : REASON_NOT_ALLOWED, r);
}

bool decide_may_ask_about(const struct policy *p, const char *name)
{
	const struct policy_network *net = &p->network;
	const struct target t = { .name = name };
	struct closed_ports closed = { 0 };

	if (!net->ask || name_is_localhost(name) || rules_match_host(&net->tripwire, &t) ||
	    rules_match_host(&p->service_hosts, &t) || rules_match_host(&net->map, &t))
		return false;
	rules_find(&net->deny, &t, close_ports, &closed);
	return has_open_port(&by_answer, &closed);
}

struct verdict decide_request(const struct service *service, const char *method,
			      const struct url_path *path)
{
	const struct route *r = routes_find_deny(&service->deny, method, path);
	struct verdict v = refuse(REASON_DENIED, NULL);

	if (!r) {
		r = routes_find_allow(&service->allow, method, path);
		v.allow = r || (service->kind != SERVICE_HTTP && service->allow.n == 0 &&
				strcmp(method, METHOD_WEBSOCKET) != 0);
		v.reason = v.allow ? REASON_ALLOWED : REASON_NOT_ALLOWED;
	}
	if (r)
		v.rule = r->text;
	v.service = service;
	return v;
}

bool decide_uses_proxy(const struct policy *p, const struct target *upstream)
{
	return p->network.proxy.port && upstream->proto != PROTO_UDP &&
	       !rules_match(&p->network.no_proxy, upstream);
}

static bool any_rule(const struct rules *rules, bool (*test)(const struct rule *r))
{
	for (size_t i = 0; i < rules->n; i++)
		if (test(&rules->v[i]))
			return true;
	return false;
}

static bool is_udp(const struct rule *r)
{
	return r->proto == PROTO_UDP;
}

static bool has_ipv6(const struct rule *r)
{
	return r->host.kind == HOST_ANY ||
	       (r->host.kind == HOST_RANGE && !addr_is_v4(&r->host.range.addr));
}

bool decide_may_use_udp(const struct policy *p)
{
	return any_rule(&p->network.allow, is_udp) || any_rule(&p->network.map, is_udp);
}

bool decide_may_use_ipv6(const struct policy *p)
{
	return any_rule(&p->network.allow, has_ipv6) || any_rule(&p->network.map, has_ipv6) ||
	       any_rule(&p->network.tripwire, has_ipv6) || any_rule(&p->service_hosts, has_ipv6);
}
