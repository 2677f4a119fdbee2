#include "policy/decide/model_hosts.h"

#include <string.h>

#include "base/alloc.h"
#include "base/buf.h"
#include "base/text.h"
#include "policy/decide/rules.h"

#define HTTPS_PORT 443

const struct model_api model_apis[] = {
#define HOST(name, kind, policy) { name, SERVICE_##kind, policy },
#include "policy/decide/model_hosts.def"
#undef HOST
	{ 0 },
};

static const char *last_label(const char *start, const char *end)
{
	const char *dot = memrchr(start, '.', (size_t)(end - start));

	return dot ? dot + 1 : start;
}

/*
 * Matches `name` with the last labels of `pattern`. Returns the length of what is left of the
 * pattern, with its final dot; or -1.
 */
static ssize_t match_end(const char *pattern, const char *name)
{
	const char *pattern_end = strchr(pattern, '\0'), *end = strchr(name, '\0');

	for (;;) {
		const char *wanted = last_label(pattern, pattern_end),
			   *label = last_label(name, end);

		if (!text_glob_n(wanted, (size_t)(pattern_end - wanted), label,
				 (size_t)(end - label)))
			return -1;
		if (label == name)
			return wanted - pattern;
		if (wanted == pattern)
			return -1;
		pattern_end = wanted - 1;
		end = label - 1;
	}
}

bool model_host_is_known(const char *name)
{
	for (const struct model_api *api = model_apis; api->host; api++)
		if (match_end(api->host, name) == 0)
			return true;
	return false;
}

static bool is_at(const struct model_api *api, const struct host *host)
{
	return host->kind == HOST_NAME && host->name && match_end(api->host, host->name) == 0;
}

/* A name of the API that `host` covers, to be freed; or NULL. */
static char *name_within(const struct model_api *api, const struct host *host)
{
	struct buf name = { 0 };
	ssize_t left = 0;

	if (is_at(api, host))
		return xstrdup(host->name);
	if (host->kind == HOST_ANY)
		left = (ssize_t)strlen(api->host);
	else if (host->kind == HOST_WILDCARD)
		left = match_end(api->host, host->name);
	if (left <= 0)
		return NULL;
	/* No real account or region is called this, so no rule on one of them hides the others. */
	for (ssize_t i = 0; i < left; i++)
		buf_add_char(&name, api->host[i] == '*' ? '_' : api->host[i]);
	buf_add_str(&name, host->name ?: "");
	return buf_take(&name);
}

/* Whether a service with a guard takes the rule's ports of that name, by a more specific rule. */
static bool is_guarded_instead(const struct policy *p, const struct rule *r, const char *name)
{
	struct ports ranges[2];

	for (size_t i = 0, n = ports_expand(r->ports, ranges); i < n; i++) {
		const struct target t = { PROTO_TCP, name, .port = ranges[i].first };
		const struct rule *taker = rules_match(&p->service_hosts, &t);

		if (ranges[i].last != HTTPS_PORT && !r->ports.first)
			continue; /* on port 80, an API only redirects */
		if (taker->service->kind == SERVICE_HTTP ||
		    ranges[i].last > (taker->ports.last ?: ranges[i].first))
			return false;
	}
	return true;
}

/* Any port counts, and UDP too: front ends serve HTTPS on several, and speak QUIC. */
static const char *way_to(const struct policy *p, const struct model_api *api, const struct rule *r,
			  const char *reason)
{
	AUTO_FREE char *name = name_within(api, &r->host);
	const struct host *to = r->service ? &r->service->upstream.host : &r->to;

	if (r->service && r->service->kind != SERVICE_HTTP)
		return NULL;
	if (is_at(api, to))
		return to->name;
	if (!name || strcmp(decide_lookup(p, name).reason, reason) != 0 ||
	    (r->service && is_guarded_instead(p, r, name)))
		return NULL;
	return r->host.kind == HOST_NAME ? r->host.name : api->host;
}

static bool find_way(const struct policy *p, const struct model_api *api, struct unguarded_api *out)
{
	const struct {
		const struct rules *rules;
		const char *reason;
	} lists[] = { { &p->service_hosts, REASON_SERVICE },
		      { &p->network.map, REASON_MAPPED },
		      { &p->network.allow, REASON_ALLOWED } };

	for (size_t i = 0; i < ARRAY_LEN(lists); i++) {
		for (size_t j = 0; j < lists[i].rules->n; j++) {
			const struct rule *r = &lists[i].rules->v[j];

			/* Of an allowed host's rules, which stand together, one says it all. */
			if (lists[i].rules == &p->network.allow && j &&
			    hosts_same(&r->host, &r[-1].host))
				continue;
			*out = (struct unguarded_api){ api, way_to(p, api, r, lists[i].reason),
						       r->text, r->service };
			if (out->host)
				return true;
		}
	}
	return false;
}

size_t model_find_unguarded(const struct policy *p, struct unguarded_api **out)
{
	struct unguarded_api found;
	size_t n = 0;

	*out = NULL;
	for (const struct model_api *api = model_apis; api->host; api++)
		if (find_way(p, api, &found))
			ARRAY_PUSH(*out, n, found);
	return n;
}

char *model_unguarded_warning(const struct policy *p)
{
	AUTO_FREE struct unguarded_api *found = NULL;
	AUTO_FREE char *fix = NULL;
	size_t n = model_find_unguarded(p, &found);
	const char *kind;

	if (n == 0)
		return NULL;
	kind = service_kinds[found->api->kind];
	if (found->service)
		fix = xasprintf("set kind = %s in [service %s]", kind, found->service->name);
	else if (found->api->policy)
		fix = xasprintf("use -p %s, or a [service] with kind = %s", found->api->policy,
				kind);
	else
		fix = xasprintf("give it a [service] with kind = %s", kind);
	return xasprintf("'%s' leaves the model API %s%s unguarded, and a provider can fetch from "
			 "the web for the agent; %s",
			 found->rule, found->host, n > 1 ? " and others" : "", fix);
}
