/* What attestation and `ps` list beside the class. */
#include <string.h>

#include "base/json.h"
#include "base/text.h"
#include "policy/decide/boundary.h"
#include "policy/decide/model_hosts.h"

static bool service_sends_credential(const struct service *service)
{
	for (size_t i = 0; i < service->headers.n; i++)
		if (service_literal_credential(service, i))
			return true;
	return service_has_credential(service);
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
	return writes && service_sends_credential(service);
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
			 service->upstream.url, "credential", service_sends_credential(service),
			 "operations", operations);
}

static const char *inference_of(const struct policy *p)
{
	AUTO_FREE struct unguarded_api *unguarded = NULL;

	if (model_find_unguarded(p, &unguarded))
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
	return json_pack("{so so so so ss ss ss}", "destinations",
			 add_rules(add_rules(json_array(), &p->network.allow), &p->network.map),
			 "services", services, "published", published, "live_authority", authority,
			 "inference", inference_of(p), "kernel", sandbox_kernels[p->sandbox.kernel],
			 "users", p->sandbox.users == SANDBOX_USERS_MANY ? "many" : "one");
}
