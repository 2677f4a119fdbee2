#include "policy/decide/provider_reach.h"

#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "policy/decide/rules.h"
#include "policy/parse/dest.h"

#define AUTHORITY_MARKS "-._:[]"

static const uint16_t web_ports[] = { 80, 443 };

bool name_is_within(const char *name, const char *domain)
{
	size_t extra = strlen(name) - strlen(domain);

	return text_ends_with(name, domain) && (extra == 0 || name[extra - 1] == '.');
}

static bool is_plain_url(const char *url)
{
	const char *c = strstr(url, "://");

	if (!text_after_nocase(url, "http://") && !text_after_nocase(url, "https://"))
		return false;
	for (c += strlen("://"); !strchr("/?#", *c); c++)
		if (!ascii_is_alnum(*c) && !strchr(AUTHORITY_MARKS, *c))
			return false;
	for (; *c; c++)
		if ((unsigned char)*c < ' ' || *c == '\\')
			return false;
	return true;
}

static struct verdict decide(const struct policy *p, const struct target *t)
{
	struct verdict v = decide_connect(p, t, NULL);

	if (v.allow && strcmp(v.reason, REASON_ALLOWED) != 0)
		v = (struct verdict){ .reason = REASON_CLAIMED, .rule = v.rule };
	/* The provider's own loopback is nothing that a rule can have meant. */
	if (v.allow &&
	    (t->name ? name_is_within(t->name, "localhost") : addr_is_loopback(&t->addr)))
		v = (struct verdict){ .reason = REASON_PRIVATE, .rule = "default" };
	v.upstream = (struct target){ 0 };
	return v;
}

struct verdict provider_decide_url(const struct policy *p, const char *url)
{
	const struct verdict odd = { .reason = "malformed", .rule = "default" };
	AUTO_FREE char *origin = dest_of_url(url);
	struct dest d = { 0 };
	struct verdict v = odd;
	struct error ignored;

	if (dest_parse(origin, &d, &ignored) < 0)
		return odd;
	if ((d.host.kind == HOST_NAME || d.host.kind == HOST_RANGE) &&
	    d.ports.first == d.ports.last)
		v = decide(p, &(struct target){ PROTO_TCP, d.host.name, d.host.range.addr,
						d.ports.first ?: d.scheme_port });
	free(d.host.name);
	return v.allow && !is_plain_url(url) ? odd : v;
}

/*
 * Adds the names that some rule takes away from `allow`. False if a rule takes public addresses,
 * which no list of domains can express.
 */
static bool list_exceptions(const struct policy *p, struct strv *out)
{
	const struct rules *const lists[] = { &p->network.tripwire, &p->network.deny,
					      &p->network.map, &p->service_hosts };

	for (size_t i = 0; i < ARRAY_LEN(lists); i++) {
		for (size_t j = 0; j < lists[i]->n; j++) {
			const struct rule *r = &lists[i]->v[j];

			if (!(r->proto & PROTO_TCP) || (r->service && service_is_model(r->service)))
				continue;
			if (r->host.name)
				strv_push(out, r->host.name);
			else if (r->host.kind == HOST_ANY || !prefix_is_private(&r->host.range))
				return false;
		}
	}
	return true;
}

static bool is_pattern_for_port(const struct rule *r, void *port)
{
	struct ports ranges[2];
	size_t n = r->host.kind != HOST_NAME && r->proto & PROTO_TCP ?
			   ports_expand(r->ports, ranges) :
			   0;

	for (size_t i = 0; i < n; i++)
		if (ranges[i].first <= *(uint16_t *)port && *(uint16_t *)port <= ranges[i].last)
			return true;
	return false;
}

/* Whether `allow` has a pattern for all that is beneath `domain`; with NULL, for any name. */
static bool allows_beneath(const struct policy *p, const char *domain)
{
	AUTO_FREE char *name = domain ? xasprintf("_.%s", domain) : xstrdup("_");

	for (size_t i = 0; i < ARRAY_LEN(web_ports); i++) {
		struct target t = { .proto = PROTO_TCP, .name = name, .port = web_ports[i] };

		if (!rules_find(&p->network.allow, &t, is_pattern_for_port, &t.port))
			return false;
	}
	return true;
}

/* Whether `allow` has the name and all beneath it, which leaves the exceptions to be asked. */
static bool allows_whole(const struct policy *p, const char *name)
{
	for (size_t i = 0; i < ARRAY_LEN(web_ports); i++)
		if (!decide(p, &(struct target){ .proto = PROTO_TCP,
						 .name = name,
						 .port = web_ports[i] })
			     .allow)
			return false;
	return allows_beneath(p, name);
}

bool provider_may_have_domain(const struct policy *p, const char *name)
{
	AUTO_STRV struct strv exceptions = { 0 };

	if (!allows_whole(p, name) || !list_exceptions(p, &exceptions))
		return false;
	for (size_t i = 0; i < exceptions.n; i++)
		if (name_is_within(exceptions.v[i], name))
			return false;
	return true;
}

bool provider_may_go_anywhere(const struct policy *p)
{
	AUTO_STRV struct strv exceptions = { 0 };

	return allows_beneath(p, NULL) && list_exceptions(p, &exceptions) && exceptions.n == 0;
}

/* Each of the names and each domain above one, sorted. */
static void list_domains_of(const struct strv *names, struct strv *out)
{
	for (size_t i = 0; i < names->n; i++) {
		strv_push(out, names->v[i]);
		for (const char *dot = names->v[i]; (dot = strchr(dot, '.'));)
			strv_push(out, ++dot);
	}
	strv_sort_unique(out);
}

struct provider_reach *provider_reach(const struct policy *p)
{
	struct provider_reach *reach = xcalloc(1, sizeof(*reach));
	AUTO_STRV struct strv exceptions = { 0 }, partial = { 0 };

	if (!list_exceptions(p, &exceptions))
		return reach;
	list_domains_of(&exceptions, &partial);
	for (size_t i = 0; i < p->network.allow.n; i++) {
		const char *name = p->network.allow.v[i].host.name;

		if (name && !strv_sorted_contains(&partial, name) && allows_whole(p, name))
			strv_push(&reach->domains, name);
	}
	strv_sort_unique(&reach->domains);
	if (allows_beneath(p, NULL)) {
		strv_sort_unique(&exceptions);
		reach->anywhere = exceptions.n == 0;
		reach->excluded = exceptions;
		exceptions = (struct strv){ 0 };
	}
	return reach;
}

void provider_reach_free(struct provider_reach *reach)
{
	if (!reach)
		return;
	strv_free(&reach->domains);
	strv_free(&reach->excluded);
	free(reach);
}
