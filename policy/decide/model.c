#include "policy/decide/model.h"

#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "policy/decide/decide.h"
#include "policy/decide/provider.h"

#define HTTPS_PORT 443

bool model_has_rules(const struct model_rules *rules)
{
	return rules->models.n || rules->hosted.n || rules->admit.n || rules->tokens ||
	       rules->on_violation != ON_VIOLATION_REJECT;
}

bool model_allows_hosted(const struct model_rules *rules, const char *what)
{
	return strv_contains(&rules->hosted, what);
}

static bool is_listed(const struct model_rules *rules, const char *name)
{
	for (size_t i = 0; i < rules->models.n; i++)
		if (text_glob(rules->models.v[i], name))
			return true;
	return false;
}

/* LiteLLM splits a name at its commas, and calls each of the models. */
bool model_listed(const struct model_rules *rules, const char *name)
{
	AUTO_FREE char *names = rules->models.n ? xstrdup(name) : NULL;

	for (char *rest = names, *one; (one = strsep(&rest, ","));)
		if (!is_listed(rules, one + strspn(one, " ")))
			return false;
	return true;
}

/* Whether `word` stands in `name` with no letter on either side. */
static bool has_word(const char *name, const char *word)
{
	for (const char *at = name; (at = strcasestr(at, word)); at++)
		if ((at == name || !ascii_is_alpha(at[-1]) || !ascii_is_alpha(*word)) &&
		    !ascii_is_alpha(at[strlen(word)]))
			return true;
	return false;
}

/* A model of OpenRouter's own, such as "openrouter/auto", and not another's that it serves. */
static bool is_router(const char *name)
{
	for (const char *at = name; (at = strcasestr(at, "openrouter/")); at++) {
		const char *rest = strchr(at, '/') + 1;

		if (rest[strcspn(rest, "/,")] != '/')
			return true;
	}
	return false;
}

bool model_searches(const char *name)
{
	/* A preset or a router may stand for any of the rest. */
	static const char *const words[] = {
		"search",	"websearch",	 "deepsearch",	  "searchgpt",
		"deepresearch", "deep-research", "deep_research", "online",
		"@preset",	"sonar",	 "compound",	  "perplexity",
	};

	for (size_t i = 0; i < ARRAY_LEN(words); i++)
		if (has_word(name, words[i]))
			return true;
	return is_router(name);
}

bool model_is_path(const char *name)
{
	for (const char *c = name; *c; c++)
		if ((unsigned char)*c < ' ')
			return true;
	return strpbrk(name, "?#%\\") || strstr(name, "://") || strstr(name, "..");
}

bool model_admit_names_tool(const char *entry)
{
	return text_after(entry, "tool:") || text_after(entry, "tool.") ||
	       text_after(entry, "tool_choice:") || text_after(entry, "tool_name:");
}

static struct verdict decide_api(const struct policy *p, const struct model_api *api)
{
	const struct target t = { .proto = PROTO_TCP, .name = api->host, .port = HTTPS_PORT };

	return decide_connect(p, &t, NULL);
}

const struct model_api *model_next_unguarded(const struct policy *p, const struct model_api *after)
{
	for (const struct model_api *api = after ? after + 1 : model_apis; api->host; api++) {
		struct verdict v = decide_api(p, api);

		if (v.allow && (!v.service || v.service->kind == SERVICE_HTTP))
			return api;
	}
	return NULL;
}

char *model_unguarded_warning(const struct policy *p)
{
	const struct model_api *api = model_next_unguarded(p, NULL);
	AUTO_FREE char *fix = NULL;

	if (!api)
		return NULL;

	struct verdict v = decide_api(p, api);
	if (v.service)
		fix = xasprintf("set kind = %s in [service %s]", service_kinds[api->kind],
				v.service->name);
	else if (api->policy)
		fix = xasprintf("use -p %s, or a [service] with kind = %s", api->policy,
				service_kinds[api->kind]);
	else
		fix = xasprintf("give it a [service] with kind = %s", service_kinds[api->kind]);
	return xasprintf("'%s' leaves the model API %s%s unguarded, and a provider can fetch from "
			 "the web for the agent; %s",
			 v.rule, api->host, model_next_unguarded(p, api) ? " and others" : "", fix);
}

const char *model_unchecked_rule(const struct service *service)
{
	for (size_t i = 0; i < service->allow.n; i++) {
		const struct route *route = &service->allow.v[i];

		if (!strchr(route->strict, '*') && strcmp(route->method ?: "", "GET") != 0 &&
		    !provider_guards_path(provider_of(service->kind), route->strict))
			return route->text;
	}
	return NULL;
}
