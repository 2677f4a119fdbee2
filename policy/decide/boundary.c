#include "policy/decide/boundary.h"

#include <string.h>

#include "base/alloc.h"
#include "base/buf.h"
#include "base/json.h"
#include "base/text.h"
#include "policy/decide/model_hosts.h"
#include "policy/decide/public_suffix.h"
#include "policy/decide/rules.h"

#define CAUSES_NAMED_MAX 3
#define ADVICE_BYTES_ENOUGH 100 /* so that the whole message fits in a struct error */

/* A public range with a shorter prefix is a share of the internet, not a list of hosts. */
#define LISTED_BITS_V4 16
#define LISTED_BITS_V6 48

const char *const boundary_classes[] = { "open", "scoped", "model-only", "offline", NULL };

void boundary_loosen(struct boundary *b, enum boundary_class class, const char *cause,
		     const char *where, const char *format, ...)
{
	AUTO_FREE char *text = NULL;
	va_list args;

	va_start(args, format);
	text = xvasprintf(format, args);
	va_end(args);
	b->class = MIN(b->class, class);
	if (!b->reasons)
		b->reasons = json_array();
	json_array_append_new(b->reasons,
			      json_pack("{ss ss so so}", "class", boundary_classes[class], "cause",
					cause, "where", json_from_text(where), "text",
					json_from_text(text)));
}

bool boundary_is_harmless(const struct policy *p, const char *name)
{
	for (size_t i = 0; i < p->attest.harmless.n; i++)
		if (text_glob(p->attest.harmless.v[i], name))
			return true;
	return false;
}

static bool is_listed_range(const struct prefix *range)
{
	int translated = prefix_translated_bits(range);

	if (prefix_is_private(range))
		return true;
	if (addr_is_v4(&range->addr))
		return range->bits >= 96 + LISTED_BITS_V4;
	return range->bits >= LISTED_BITS_V6 && (translated < 0 || translated >= LISTED_BITS_V4);
}

/* What a rule for `host` admits if that is hosts that nobody listed; or NULL. */
static const char *boundless(const struct host *host)
{
	static const char *const suffixes[] = {
		[SUFFIX_PUBLIC] = "hosts that nobody listed, as anybody can have a name there",
		[SUFFIX_UNKNOWN] = "hosts that may be anybody's (to tell, install libpsl and the "
				   "Public Suffix List)",
	};

	if (host->kind == HOST_WILDCARD)
		return suffixes[public_suffix_within(host->name)];
	if (host->kind == HOST_ANY || (host->kind == HOST_RANGE && !is_listed_range(&host->range)))
		return "hosts that nobody listed";
	return NULL;
}

static void see_rules(struct boundary *b, const struct rules *rules)
{
	for (const struct rule *rule = rules->v; rule && rule < rules->v + rules->n; rule++) {
		const char *admits = boundless(&rule->host);

		if (admits)
			boundary_loosen(b, CLASS_OPEN, "wildcard", rule->text,
					"the wildcard '%s' admits %s", rule->text, admits);
		else if (rule->host.kind == HOST_WILDCARD)
			boundary_loosen(b, CLASS_SCOPED, "wildcard", rule->text,
					"the wildcard '%s' admits a whole domain", rule->text);
		else
			boundary_loosen(b, CLASS_SCOPED, "destination", rule->text,
					"'%s' admits a destination", rule->text);
	}
}

/* The value is kept with the run, and is not taken out of a reply that repeats it. */
static void see_headers(struct boundary *b, const struct policy *p, const struct service *service,
			const char *where)
{
	for (size_t i = 0; i < service->headers.n; i++) {
		const char *header = service->headers.v[i];
		const char *kind = service_literal_credential(service, i);
		AUTO_FREE char *name = xstrndup(header, strcspn(header, ":"));

		if (kind && boundary_is_harmless(p, name))
			boundary_loosen(
				b, CLASS_OFFLINE, "harmless", where,
				"the header %s of [%s] seems to hold %s, but is listed as harmless",
				name, where, kind);
		else if (kind)
			boundary_loosen(b, CLASS_OPEN, "header", where,
					"the header %s of [%s] has %s written out", name, where,
					kind);
	}
}

static void see_guard(struct boundary *b, const struct policy *p, const struct service *service,
		      const char *where)
{
	const struct model_rules *rules = &service->model;

	if (model_unchecked_rule(service))
		boundary_loosen(b, CLASS_OPEN, "unguarded-model", where,
				"'%s' in [%s] passes requests that no guard reads",
				model_unchecked_rule(service), where);
	if (rules->hosted.n)
		boundary_loosen(b, CLASS_OPEN, "hosted-tools", where,
				"'hosted = %s' in [%s] lets the provider fetch for the agent",
				rules->hosted.v[0], where);
	for (size_t i = 0; i < rules->admit.n; i++) {
		const char *entry = rules->admit.v[i];
		bool may_fetch = model_admit_names_tool(entry) && !boundary_is_harmless(p, entry);

		boundary_loosen(b, may_fetch ? CLASS_OPEN : CLASS_MODEL_ONLY,
				may_fetch ? "hosted-tools" : "admit", where,
				"'admit = %s' in [%s] passes %s unread", entry, where,
				may_fetch ? "a tool, which the provider may run," : "that field");
	}
	for (size_t i = 0; i < rules->models.n; i++) {
		const char *name = rules->models.v[i];

		if (!strchr(name, '*') && model_searches(name) && !boundary_is_harmless(p, name))
			boundary_loosen(
				b, CLASS_OPEN, "hosted-tools", where,
				"'models = %s' in [%s] names a model that may search the web", name,
				where);
	}
}

static void see_service(struct boundary *b, const struct policy *p, const struct service *service)
{
	AUTO_FREE char *where = xasprintf("service %s", service->name);
	bool model = service_is_model(service);

	boundary_loosen(b, model ? CLASS_MODEL_ONLY : CLASS_SCOPED, model ? "model" : "service",
			where, "[%s] is a %s", where,
			model ? "guarded model API" : "service that is no model API");
	for (size_t i = 0; i < service->hosts.n && !service->upstream.url; i++) {
		const char *admits = boundless(&service->hosts.v[i].host);

		if (admits)
			boundary_loosen(b, CLASS_OPEN, "wildcard", where,
					"the wildcard '%s' of [%s] admits %s",
					service->hosts.v[i].text, where, admits);
		else if (model && !host_is_one(&service->hosts.v[i].host))
			boundary_loosen(b, CLASS_SCOPED, "wildcard", where,
					"the wildcard '%s' of [%s] admits hosts that may be no "
					"model API",
					service->hosts.v[i].text, where);
	}
	see_headers(b, p, service, where);
	if (model)
		see_guard(b, p, service, where);
}

static void see_unguarded_models(struct boundary *b, const struct policy *p)
{
	AUTO_FREE struct unguarded_api *found = NULL;

	for (size_t i = 0, n = model_find_unguarded(p, &found); i < n; i++)
		boundary_loosen(b, CLASS_OPEN, "unguarded-model", found[i].host,
				"the model API %s is unguarded, by '%s'", found[i].host,
				found[i].rule);
}

static void see_publications(struct boundary *b, const struct publications *publish)
{
	char text[ADDR_TEXT_MAX];

	for (size_t i = 0; i < publish->n; i++) {
		bool local = addr_is_loopback(&publish->v[i].host.addr);

		boundary_loosen(b, local ? CLASS_SCOPED : CLASS_OPEN, "publish",
				endpoint_format(&publish->v[i].host, text),
				"port %u is published %s", publish->v[i].port,
				local ? "to this machine's programs" :
					"beyond loopback, to whoever connects");
	}
}

/* The router cannot read a Host inside TLS, and cannot know which names share a server. */
static void see_shared_servers(struct boundary *b, const struct policy *p)
{
	const struct policy_network *net = &p->network;
	const struct rules *opening = net->allow.n ? &net->allow : &net->map;
	const struct rules *closing = rules_have_names(&net->deny) ? &net->deny : &net->tripwire;
	AUTO_FREE char *ways = NULL;

	if (opening->n == 0)
		return;
	ways = xasprintf("'%s'%s", opening->v[0].text,
			 net->allow.n + net->map.n > 1 ? " or another destination" : "");
	for (size_t i = 0; i < p->services.n; i++) {
		AUTO_FREE char *where = xasprintf("service %s", p->services.v[i]->name);

		boundary_loosen(b, CLASS_SCOPED, "shared-server", where,
				"if %s shares a server with [%s], a Host inside TLS gets past the "
				"service's rules",
				ways, where);
	}
	if (rules_have_names(closing))
		boundary_loosen(
			b, CLASS_SCOPED, "shared-server", closing->v[0].text,
			"if %s shares a server with a forbidden name, as in '%s', a Host inside "
			"TLS reaches that name",
			ways, closing->v[0].text);
}

void boundary_see_policy(struct boundary *b, const struct policy *p)
{
	see_rules(b, &p->network.allow);
	see_rules(b, &p->network.map);
	for (size_t i = 0; i < p->services.n; i++)
		see_service(b, p, p->services.v[i]);
	see_unguarded_models(b, p);
	see_publications(b, &p->network.publish);
	see_shared_servers(b, p);
	if (p->network.widen == WIDEN_RUNS)
		boundary_loosen(
			b, MAX(CLASS_SCOPED, p->attest.expect), "widen", "widen = runs",
			"'widen = runs' lets a later policy lead to other runs of the group");
	if (p->network.ask)
		boundary_loosen(b, p->attest.expect, "widen", "ask = yes",
				"'ask = yes' lets an answer allow whatever policy.expect does");
	else if (p->network.widen == WIDEN_YES)
		boundary_loosen(
			b, p->attest.expect, "widen", "widen = yes",
			"'widen = yes' lets a later policy allow whatever policy.expect does");
}

/* A cause with no row has no advice of its own. */
static const struct {
	const char *cause, *fix;
} fixes[] = {
	{ "wildcard", "list the hosts in place of the wildcard" },
	{ "unguarded-model",
	  "reach the model only through a [service] of its kind, on its own routes" },
	{ "hosted-tools", "take that out, or list a name that fetches nothing in policy.harmless" },
	{ "header", "write {secret} in the header, with secret = env:NAME" },
	{ "credential", "keep a real credential out with files.hide or a [service], and list a "
			"made-up one in policy.harmless" },
	{ "publish", "take publish out; on loopback it is scoped" },
	{ "host-socket", "hide the socket, or mount its folder with read" },
	{ "device", "list a device that is no way out, such as a GPU, in policy.harmless" },
	{ "unseen", "hide what cannot be read, or mount less" },
};

static const char *fix_for(const char *cause)
{
	for (size_t i = 0; i < ARRAY_LEN(fixes); i++)
		if (strcmp(fixes[i].cause, cause) == 0)
			return fixes[i].fix;
	return "remove that";
}

int boundary_require(const struct boundary *b, enum boundary_class expect, struct error *err)
{
	AUTO_BUF struct buf causes = { 0 }, advice = { 0 };
	const json_t *reason;
	size_t i, count = 0;

	if (b->class >= expect)
		return 0;
	for (enum boundary_class class = CLASS_OPEN; class < expect; class ++) {
		json_array_foreach(b->reasons, i, reason) {
			const char *fix = fix_for(json_get_text(reason, "cause", ""));

			if (strcmp(json_get_text(reason, "class", ""), boundary_classes[class]) !=
				    0 ||
			    count++ >= CAUSES_NAMED_MAX)
				continue;
			buf_printf(&causes, "%.200s; ", json_get_text(reason, "text", ""));
			if (advice.len < ADVICE_BYTES_ENOUGH && !strstr(buf_str(&advice), fix))
				buf_printf(&advice, "%s; ", fix);
		}
	}
	if (count > CAUSES_NAMED_MAX)
		buf_printf(&causes, "and %zu more; ", count - CAUSES_NAMED_MAX);
	return fail(
		err, EPERM,
		"the policy expects %s, but the boundary is %s: %sto go on, %sor accept it with "
		"policy.expect = %s",
		boundary_classes[expect], boundary_classes[b->class], buf_str(&causes),
		buf_str(&advice), boundary_classes[b->class]);
}

void boundary_free(struct boundary *b)
{
	json_decref(take_ptr(b->reasons));
}
