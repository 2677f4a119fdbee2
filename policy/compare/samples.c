#include "policy/compare/samples.h"

#include <string.h>

#include "base/alloc.h"
#include "policy/decide/rules.h"

typedef void list_fn(const struct rules *rules, void *arg);

static void each_list(const struct policy *const policy[static 2], list_fn *fn, void *arg)
{
	for (int i = 0; i < 2; i++) {
		const struct policy_network *net = &policy[i]->network;
		const struct rules *lists[] = { &net->tripwire, &net->deny,
						&net->map,	&net->allow,
						&net->private,	&policy[i]->service_hosts };

		for (size_t j = 0; j < ARRAY_LEN(lists); j++)
			fn(lists[j], arg);
	}
}

struct hosts {
	struct samples samples;
	struct strv suffixes;
};

/* A range begins one class, and the address after it another. */
static void add_range(struct samples *s, const struct prefix *range)
{
	struct addr after = range->addr;

	ARRAY_PUSH(s->addrs, s->n_addrs, range->addr);
	for (int bit = range->bits - 1; bit >= 0; bit--) {
		uint8_t mask = (uint8_t)(0x80 >> bit % 8);

		after.bytes[bit / 8] ^= mask;
		if (after.bytes[bit / 8] & mask)
			break;
	}
	ARRAY_PUSH(s->addrs, s->n_addrs, after);
}

static void add_builtin_range(const struct prefix *range, void *arg)
{
	add_range(arg, range);
}

static void add_hosts(const struct rules *rules, void *arg)
{
	struct hosts *hosts = arg;

	for (size_t i = 0; i < rules->n; i++) {
		const struct host *host = &rules->v[i].host;

		if (host->kind == HOST_NAME)
			strv_push(&hosts->samples.names, host->name);
		else if (host->kind == HOST_WILDCARD)
			strv_push(&hosts->suffixes, host->name);
		else if (host->kind == HOST_RANGE)
			add_range(&hosts->samples, &host->range);
	}
}

static int by_text(const void *a, const void *b)
{
	return strcmp(*(char *const *)a, *(char *const *)b);
}

/* A name just below `suffix`, or a bare one, that is none of the sorted `names`. */
static char *fresh_name(const struct strv *names, const char *suffix)
{
	for (unsigned n = 0;; n++) {
		char *name = xasprintf("any%.0u%s%s", n, suffix ? "." : "", suffix ?: "");

		if (!bsearch(&name, names->v, names->n, sizeof(*names->v), by_text))
			return name;
		free(name);
	}
}

/* Names that stand for a wildcard go first: they make the most telling witnesses. */
static void finish_names(struct hosts *hosts)
{
	AUTO_STRV struct strv written = hosts->samples.names;
	struct strv *names = &hosts->samples.names;

	*names = (struct strv){ 0 };
	strv_sort_unique(&written);
	strv_sort_unique(&hosts->suffixes);
	strv_take(names, fresh_name(&written, "example"));
	for (size_t i = 0; i < hosts->suffixes.n; i++)
		strv_take(names, fresh_name(&written, hosts->suffixes.v[i]));
	for (size_t i = 0; i < written.n; i++)
		strv_push(names, written.v[i]);
	strv_take(names, fresh_name(&written, NULL));
	strv_free(&hosts->suffixes);
}

static int by_address(const void *a, const void *b)
{
	return (int)addr_is_v4(b) - (int)addr_is_v4(a) ?: memcmp(a, b, sizeof(struct addr));
}

/* A class of IPv4 addresses has its images in the IPv6 forms that lead to it. */
static void finish_addrs(struct samples *s)
{
	size_t kept = 0;

	for (size_t i = 0, n = s->n_addrs; i < n; i++) {
		struct addr v4 = s->addrs[i], form;

		for (size_t j = 0; addr_is_v4(&v4) && addr_embedding(&v4, j, &form); j++)
			ARRAY_PUSH(s->addrs, s->n_addrs, form);
	}
	qsort(s->addrs, s->n_addrs, sizeof(*s->addrs), by_address);
	for (size_t i = 0; i < s->n_addrs; i++)
		if (kept == 0 || !addr_equal(&s->addrs[kept - 1], &s->addrs[i]))
			s->addrs[kept++] = s->addrs[i];
	s->n_addrs = kept;
}

struct samples samples_of(const struct policy *const policy[static 2],
			  const struct host_addresses *local)
{
	struct hosts hosts = { 0 };

	strv_push(&hosts.samples.names, "localhost");
	strv_push(&hosts.suffixes, "localhost");
	addr_each_special_range(add_builtin_range, &hosts.samples);
	for (size_t i = 0; local && i < local->n; i++)
		add_range(&hosts.samples, &(struct prefix){ local->v[i], 128 });
	each_list(policy, add_hosts, &hosts);
	finish_names(&hosts);
	finish_addrs(&hosts.samples);
	return hosts.samples;
}

void samples_free(struct samples *s)
{
	strv_free(&s->names);
	free(s->addrs);
	*s = (struct samples){ 0 };
}

struct cuts {
	const struct target *target;
	uint32_t *v; /* the first port of each class */
	size_t n;
};

/* Accepts no rule, so that it sees them all. */
static bool cut_at_rule(const struct rule *r, void *arg)
{
	struct cuts *cuts = arg;
	struct ports ranges[2];

	for (size_t i = 0, n = ports_expand(r->ports, ranges); i < n; i++) {
		ARRAY_PUSH(cuts->v, cuts->n, ranges[i].first);
		ARRAY_PUSH(cuts->v, cuts->n, ranges[i].last + 1U);
	}
	return false;
}

static void cut_at_list(const struct rules *rules, void *arg)
{
	struct cuts *cuts = arg;
	struct target other = *cuts->target;

	rules_find(rules, &other, cut_at_rule, cuts);
	/* The verdict may also rest on an address that the host stands for. */
	if (other.name)
		other = (struct target){ .addr = addr_from_v4(0x7f000001) };
	else if (!addr_embedded_v4(&cuts->target->addr, &other.addr))
		return;
	rules_find(rules, &other, cut_at_rule, cuts);
}

static int by_number(const void *a, const void *b)
{
	return (int)*(const uint32_t *)a - (int)*(const uint32_t *)b;
}

size_t samples_ports(const struct policy *const policy[static 2], const struct target *t,
		     struct ports **out)
{
	struct cuts cuts = { .target = t };
	size_t n = 0;

	ARRAY_PUSH(cuts.v, cuts.n, 1);
	ARRAY_PUSH(cuts.v, cuts.n, UINT16_MAX + 1U);
	each_list(policy, cut_at_list, &cuts);
	qsort(cuts.v, cuts.n, sizeof(*cuts.v), by_number);
	*out = xcalloc(cuts.n, sizeof(**out));
	for (size_t i = 1; i < cuts.n; i++)
		if (cuts.v[i] != cuts.v[i - 1])
			(*out)[n++] = (struct ports){ (uint16_t)cuts.v[i - 1],
						      (uint16_t)(cuts.v[i] - 1) };
	free(cuts.v);
	return n;
}
