#include "policy/decide/boundary.h"

#include <string.h>

#include "base/alloc.h"
#include "base/buf.h"
#include "base/json.h"
#include "base/text.h"
#include "policy/decide/provider.h"

#define CAUSES_NAMED_MAX 4

/* A public range with a shorter prefix is a share of the internet, not a list of hosts. */
#define LISTED_BITS_V4 (96 + 16)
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

static bool is_boundless(const struct host *host)
{
	const struct prefix *range = &host->range;
	bool v4 = addr_is_v4(&range->addr);

	if (host->kind == HOST_RANGE && addr_is_private(&range->addr))
		return range->bits < (v4 ? 96 + 8 : 7);
	if (host->kind == HOST_RANGE)
		return range->bits < (v4 ? LISTED_BITS_V4 : LISTED_BITS_V6);
	if (host->kind == HOST_WILDCARD)
		return !strchr(host->name, '.');
	return host->kind == HOST_ANY;
}

static void see_rules(struct boundary *b, const struct rules *rules)
{
	for (const struct rule *rule = rules->v; rule && rule < rules->v + rules->n; rule++) {
		if (is_boundless(&rule->host))
			boundary_loosen(b, CLASS_OPEN, "wildcard", rule->text,
					"the wildcard '%s' admits hosts that nobody listed",
					rule->text);
		else if (rule->host.kind == HOST_WILDCARD)
			boundary_loosen(b, CLASS_SCOPED, "wildcard", rule->text,
					"the wildcard '%s' admits a whole domain", rule->text);
		else
			boundary_loosen(b, CLASS_SCOPED, "destination", rule->text,
					"'%s' admits a destination", rule->text);
	}
}

static void see_service(struct boundary *b, const struct service *service)
{
	AUTO_FREE char *where = xasprintf("service %s", service->name);
	bool model = service_is_model(service);

	boundary_loosen(b, model ? CLASS_MODEL_ONLY : CLASS_SCOPED, model ? "model" : "service",
			where, "[%s] is a %s", where,
			model ? "guarded model API" : "service that is no model API");
	for (size_t i = 0; i < service->hosts.n; i++)
		if (is_boundless(&service->hosts.v[i].host) && !service->upstream.url)
			boundary_loosen(b, CLASS_OPEN, "wildcard", where,
					"the wildcard '%s' of [%s] admits hosts that nobody listed",
					service->hosts.v[i].text, where);
	if (model && model_unchecked_rule(service))
		boundary_loosen(b, CLASS_OPEN, "unguarded-model", where,
				"'%s' in [%s] passes requests that no guard reads",
				model_unchecked_rule(service), where);
	if (service->model.hosted.n)
		boundary_loosen(b, CLASS_OPEN, "hosted-tools", where,
				"'hosted = %s' in [%s] lets the provider fetch for the agent",
				service->model.hosted.v[0], where);
}

void boundary_see_policy(struct boundary *b, const struct policy *p)
{
	const struct publications *publish = &p->network.publish;
	char text[ADDR_TEXT_MAX];

	see_rules(b, &p->network.allow);
	see_rules(b, &p->network.map);
	for (size_t i = 0; i < p->services.n; i++)
		see_service(b, p->services.v[i]);
	for (const struct model_api *api = NULL; (api = model_next_unguarded(p, api));)
		boundary_loosen(b, CLASS_OPEN, "unguarded-model", api->host,
				"the model API %s is unguarded", api->host);
	for (size_t i = 0; i < publish->n; i++)
		if (!addr_is_loopback(&publish->v[i].host.addr))
			boundary_loosen(b, CLASS_OPEN, "publish",
					endpoint_format(&publish->v[i].host, text),
					"port %u is published beyond loopback, to whoever connects",
					publish->v[i].port);
}

int boundary_require(const struct boundary *b, enum boundary_class expect, struct error *err)
{
	AUTO_BUF struct buf causes = { 0 };
	const json_t *reason;
	size_t i, count = 0;

	if (b->class >= expect)
		return 0;
	for (enum boundary_class class = CLASS_OPEN; class < expect; class ++)
		json_array_foreach(b->reasons, i, reason)
			if (!strcmp(json_get_text(reason, "class", ""), boundary_classes[class]) &&
			    count++ < CAUSES_NAMED_MAX)
				buf_printf(&causes, "%.200s; ", json_get_text(reason, "text", ""));
	if (count > CAUSES_NAMED_MAX)
		buf_printf(&causes, "and %zu more; ", count - CAUSES_NAMED_MAX);
	return fail(err, EPERM,
		    "the policy expects %s, but the boundary is %s: %sremove that, or loosen "
		    "policy.expect",
		    boundary_classes[expect], boundary_classes[b->class], buf_str(&causes));
}

void boundary_free(struct boundary *b)
{
	json_decref(take_ptr(b->reasons));
}

/* A git fetch is a POST that only reads. */
static bool route_only_reads(const struct route *route)
{
	const char *method = route->method ?: "";

	return !strcmp(method, "GET") || !strcmp(method, "HEAD") || !strcmp(method, "OPTIONS") ||
	       (!strcmp(method, "POST") && text_ends_with(route->strict, "/git-upload-pack"));
}

/* Nothing tells what a tool does, so any may change something. */
static bool has_live_authority(const struct service *service)
{
	bool writes = service->mcp.tools.n || service->mcp.methods.n;

	for (size_t i = 0; i < service->allow.n; i++)
		writes |= !route_only_reads(&service->allow.v[i]);
	return writes && service_has_credential(service);
}

static json_t *add_rules(json_t *list, const struct rules *rules)
{
	for (size_t i = 0; i < rules->n; i++)
		json_array_append_new(list, json_from_text(strstr(rules->v[i].text, "= ") + 2));
	return list;
}

static json_t *describe_service(const struct service *service)
{
	json_t *operations = json_array();

	for (size_t i = 0; i < service->allow.n; i++)
		json_array_append_new(operations, json_from_text(service->allow.v[i].text));
	for (size_t i = 0; i < service->mcp.tools.n; i++)
		json_array_append_new(operations, json_from_text(service->mcp.tools.v[i].text));
	return json_pack("{ss ss so ss* sb so}", "name", service->name, "kind",
			 service_kinds[service->kind], "hosts",
			 add_rules(json_array(), &service->hosts), "upstream",
			 service->upstream.url, "credential", service_has_credential(service),
			 "operations", operations);
}

static const char *inference_of(const struct policy *p)
{
	if (model_next_unguarded(p, NULL))
		return "unknown";
	if (p->attest.inference == INFERENCE_EXTERNAL)
		return "external";
	for (size_t i = 0; i < p->services.n; i++)
		if (service_is_model(p->services.v[i]))
			return "guarded";
	return "unknown";
}

json_t *boundary_reach(const struct policy *p)
{
	json_t *services = json_array(), *authority = json_array(), *published = json_array();
	const struct publications *publish = &p->network.publish;
	char text[ADDR_TEXT_MAX];

	for (size_t i = 0; i < p->services.n; i++) {
		json_array_append_new(services, describe_service(p->services.v[i]));
		if (has_live_authority(p->services.v[i]))
			json_array_append_new(authority, json_string(p->services.v[i]->name));
	}
	for (size_t i = 0; i < publish->n; i++)
		json_array_append_new(published,
				      json_sprintf("%s -> %u",
						   endpoint_format(&publish->v[i].host, text),
						   publish->v[i].port));
	return json_pack("{so so so so ss ss}", "destinations",
			 add_rules(add_rules(json_array(), &p->network.allow), &p->network.map),
			 "services", services, "published", published, "live_authority", authority,
			 "inference", inference_of(p), "kernel", "shared");
}
