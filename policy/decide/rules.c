#include "policy/decide/rules.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

size_t ports_expand(struct ports ports, struct ports out[static 2])
{
	if (ports.first) {
		out[0] = ports;
		return 1;
	}
	out[0] = (struct ports){ 80, 80 };
	out[1] = (struct ports){ 443, 443 };
	return 2;
}

static bool ports_hold(struct ports ports, uint16_t port)
{
	if (!ports.first)
		return port == 80 || port == 443;
	return port >= ports.first && port <= ports.last;
}

bool host_is_loopback(const struct host *host)
{
	if (host->kind == HOST_NAME)
		return name_is_localhost(host->name);
	return host->kind == HOST_RANGE && addr_is_loopback(&host->range.addr);
}

bool rule_listens_on_loopback(const struct rule *map)
{
	return host_is_one(&map->host) && host_is_loopback(&map->host) && map->proto == PROTO_TCP &&
	       map->ports.last - map->ports.first < LOOPBACK_PORTS_MAX;
}

void rule_clear(struct rule *r)
{
	free(r->host.name);
	free(r->to.name);
	free(r->text);
	free(r->origin);
	*r = (struct rule){ 0 };
}

void rules_clear(struct rules *rules)
{
	for (size_t i = 0; i < rules->n; i++)
		rule_clear(&rules->v[i]);
	free(rules->v);
	*rules = (struct rules){ 0 };
}

static int compare_hosts(const struct host *a, const struct host *b)
{
	int c = COMPARE(a->kind, b->kind);

	if (c || a->kind == HOST_ANY)
		return c;
	if (a->kind != HOST_RANGE)
		return strcmp(a->name, b->name);
	c = memcmp(&a->range.addr, &b->range.addr, sizeof(a->range.addr));
	return c ?: COMPARE(a->range.bits, b->range.bits);
}

bool hosts_same(const struct host *a, const struct host *b)
{
	return compare_hosts(a, b) == 0;
}

bool host_is_one(const struct host *host)
{
	return host->kind == HOST_NAME || (host->kind == HOST_RANGE && host->range.bits == 128);
}

static int compare_scopes(const struct rule *a, const struct rule *b)
{
	int c = compare_hosts(&a->host, &b->host);

	c = c ?: COMPARE(a->ports.first, b->ports.first);
	c = c ?: COMPARE(a->ports.last, b->ports.last);
	return c ?: COMPARE(a->proto, b->proto);
}

static int compare_rules(const void *left, const void *right)
{
	const struct rule *a = left, *b = right;

	return compare_scopes(a, b) ?: COMPARE(a->order, b->order);
}

void rules_sort(struct rules *rules)
{
	if (rules->n)
		qsort(rules->v, rules->n, sizeof(*rules->v), compare_rules);
	for (size_t i = 0; i < rules->n; i++) {
		struct rule *r = &rules->v[i];
		bool continues = i > 0 && hosts_same(&r->host, &r[-1].host);

		if (r->host.kind == HOST_RANGE)
			rules->has_length[r->host.range.bits] = true;
		for (int udp = 0; udp < 2; udp++)
			r->reach[udp] =
				MAX(continues ? r[-1].reach[udp] : 0,
				    r->proto & (udp ? PROTO_UDP : PROTO_TCP) ? r->ports.last : 0);
	}
}

void rules_finish(struct rules *rules)
{
	size_t kept = 0;

	rules_sort(rules);
	for (size_t i = 0; i < rules->n; i++) {
		struct rule *r = &rules->v[i];

		if (i + 1 < rules->n && compare_scopes(r, r + 1) == 0) {
			rule_clear(r);
			continue;
		}
		rules->v[kept++] = *r;
	}
	rules->n = kept;
}

/* `a` sorts before `b`. */
static bool share_a_port(const struct rule *a, const struct rule *b)
{
	if (!(a->proto & b->proto) || compare_hosts(&a->host, &b->host) != 0)
		return false;
	if (!a->ports.first)
		return ports_hold(b->ports, 80) || ports_hold(b->ports, 443);
	return b->ports.first <= a->ports.last;
}

bool rules_overlap(const struct rules *rules, const struct rule *pair[static 2])
{
	/* Each rule is compared with the one before, and with the latest for "80 and 443". */
	for (enum proto proto = PROTO_TCP; proto < PROTO_ANY; proto <<= 1) {
		const struct rule *previous = NULL, *web = NULL;

		for (size_t i = 0; i < rules->n; i++) {
			const struct rule *r = &rules->v[i];

			if (!(r->proto & proto))
				continue;
			pair[0] = web && share_a_port(web, r) ? web : previous;
			pair[1] = r;
			if (pair[0] && share_a_port(pair[0], r))
				return true;
			previous = r;
			if (!r->ports.first)
				web = r;
		}
	}
	return false;
}

/* The first rule for `host` whose `reach` is at least `port`, or the place where it would be. */
static size_t lower_bound(const struct rules *rules, const struct host *host, bool udp,
			  uint16_t port)
{
	size_t low = 0, high = rules->n;

	while (low < high) {
		size_t mid = low + (high - low) / 2;
		const struct rule *r = &rules->v[mid];

		if ((compare_hosts(&r->host, host) ?: COMPARE(r->reach[udp], port)) < 0)
			low = mid + 1;
		else
			high = mid;
	}
	return low;
}

static bool covers(const struct rule *r, void *arg)
{
	const struct target *t = arg;

	return (r->proto & t->proto) && ports_hold(r->ports, t->port);
}

/*
 * To cover a port, only one rule with a range needs asking: the first that reaches that far. The
 * rules after it start no lower than it does.
 */
static const struct rule *find_host(const struct rules *rules, const struct host *host,
				    rule_filter *accept, void *arg)
{
	const struct target *t = accept == covers ? arg : NULL;
	size_t i = lower_bound(rules, host, false, 0);

	for (; i < rules->n && hosts_same(&rules->v[i].host, host); i++) {
		if (accept(&rules->v[i], arg))
			return &rules->v[i];
		if (t && t->proto != PROTO_ANY && rules->v[i].ports.first) {
			i = lower_bound(rules, host, t->proto == PROTO_UDP, t->port);
			return i < rules->n && hosts_same(&rules->v[i].host, host) &&
					       covers(&rules->v[i], arg) ?
				       &rules->v[i] :
				       NULL;
		}
	}
	return NULL;
}

static const struct rule *find_name(const struct rules *rules, const char *name,
				    rule_filter *accept, void *arg)
{
	struct host host = { .kind = HOST_NAME, .name = (char *)name };
	const struct rule *r = find_host(rules, &host, accept, arg);

	host.kind = HOST_WILDCARD;
	for (char *dot = strchr(name, '.'); dot && !r; dot = strchr(dot + 1, '.')) {
		host.name = dot + 1;
		r = find_host(rules, &host, accept, arg);
	}
	return r;
}

static const struct rule *find_addr(const struct rules *rules, const struct addr *addr,
				    rule_filter *accept, void *arg)
{
	struct host host = { .kind = HOST_RANGE };
	const struct rule *r = NULL;
	int shortest = addr_is_v4(addr) ? 96 : 0;

	for (int bits = 128; bits >= shortest && !r; bits--) {
		if (!rules->has_length[bits])
			continue;
		host.range = prefix_of(addr, (unsigned)bits);
		r = find_host(rules, &host, accept, arg);
	}
	return r;
}

const struct rule *rules_find(const struct rules *rules, const struct target *t,
			      rule_filter *accept, void *arg)
{
	static const struct host any = { .kind = HOST_ANY };
	const struct rule *r = t->name ? find_name(rules, t->name, accept, arg) :
					 find_addr(rules, &t->addr, accept, arg);

	return r ?: find_host(rules, &any, accept, arg);
}

const struct rule *rules_match(const struct rules *rules, const struct target *t)
{
	return rules_find(rules, t, covers, (void *)t);
}

static bool always(const struct rule *r, void *arg)
{
	return true;
}

const struct rule *rules_match_host(const struct rules *rules, const struct target *t)
{
	return rules_find(rules, t, always, NULL);
}
