#include "policy/decide/model.h"

#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "policy/decide/decide.h"

#define HTTPS_PORT 443

bool service_is_model(const struct service *service)
{
	return service->kind == SERVICE_OPENAI || service->kind == SERVICE_ANTHROPIC ||
	       service->kind == SERVICE_GEMINI;
}

bool model_has_rules(const struct model_rules *rules)
{
	return rules->models.n || rules->hosted.n || rules->admit.n || rules->tokens ||
	       rules->on_violation != ON_VIOLATION_REJECT;
}

bool model_allows_hosted(const struct model_rules *rules, const char *what)
{
	return strv_contains(&rules->hosted, what);
}

bool model_listed(const struct model_rules *rules, const char *name)
{
	for (size_t i = 0; i < rules->models.n; i++)
		if (text_glob(rules->models.v[i], name))
			return true;
	return rules->models.n == 0;
}

bool model_searches(const char *name)
{
	/* "search" takes in "deep-research". A preset or a router may stand for any of the rest. */
	static const char *const marks[] = { "search",	 ":online",    "@preset",    "sonar",
					     "compound", "perplexity", "openrouter/" };

	for (size_t i = 0; i < ARRAY_LEN(marks); i++)
		if (strcasestr(name, marks[i]))
			return true;
	return false;
}

const struct model_api model_apis[] = {
	{ "api.anthropic.com", "anthropic", "anthropic" },
	{ "api.openai.com", "openai", "openai" },
	{ "generativelanguage.googleapis.com", "gemini", "gemini" },
	{ "openrouter.ai", "openai", "openrouter" },
	{ "chatgpt.com", "openai", "codex" },
	{ "aiplatform.googleapis.com", "gemini", NULL },
	{ "api.cerebras.ai", "openai", NULL },
	{ "api.deepseek.com", "openai", NULL },
	{ "api.fireworks.ai", "openai", NULL },
	{ "api.groq.com", "openai", NULL },
	{ "api.mistral.ai", "openai", NULL },
	{ "api.moonshot.ai", "openai", NULL },
	{ "api.perplexity.ai", "openai", NULL },
	{ "api.together.xyz", "openai", NULL },
	{ "api.x.ai", "openai", NULL },
	{ "router.huggingface.co", "openai", NULL },
	{ 0 },
};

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
		fix = xasprintf("set kind = %s in [service %s]", api->kind, v.service->name);
	else if (api->policy)
		fix = xasprintf("use -p %s, or a [service] with kind = %s", api->policy, api->kind);
	else
		fix = xasprintf("give it a [service] with kind = %s", api->kind);
	return xasprintf("'%s' leaves the model API %s%s unguarded, and a provider can fetch from "
			 "the web for the agent; %s",
			 v.rule, api->host, model_next_unguarded(p, api) ? " and others" : "", fix);
}

/* How the paths end whose bodies a guard reads. Other APIs have paths like those that do not tell.
 */
static const struct {
	const char *end;
	enum service_kind kind;
	bool tells;
} posts[] = {
	{ "/chat/completions", SERVICE_OPENAI, true },
	{ "/v1/completions", SERVICE_OPENAI, true },
	{ "/v1/responses", SERVICE_OPENAI, true },
	{ "/responses", SERVICE_OPENAI, false },
	{ "/responses/compact", SERVICE_OPENAI, false },
	{ "/responses/input_tokens", SERVICE_OPENAI, false },
	{ "/embeddings", SERVICE_OPENAI, false },
	{ "/v1/messages", SERVICE_ANTHROPIC, true },
	{ "/messages/count_tokens", SERVICE_ANTHROPIC, false },
	{ ":generateContent", SERVICE_GEMINI, true },
	{ ":streamGenerateContent", SERVICE_GEMINI, true },
	{ ":countTokens", SERVICE_GEMINI, false },
};

const char *model_kind_of_path(const char *path, size_t len)
{
	for (size_t i = 0; i < ARRAY_LEN(posts); i++) {
		size_t end = strlen(posts[i].end);

		if (posts[i].tells && len >= end &&
		    memcmp(path + len - end, posts[i].end, end) == 0)
			return service_kinds[posts[i].kind];
	}
	return NULL;
}

const char *model_unchecked_rule(const struct service *service)
{
	for (size_t i = 0; i < service->allow.n; i++) {
		const struct route *route = &service->allow.v[i];
		bool checked =
			strchr(route->strict, '*') || strcmp(route->method ?: "", "GET") == 0;

		for (size_t k = 0; k < ARRAY_LEN(posts); k++)
			checked |= posts[k].kind == service->kind &&
				   text_ends_with(route->strict, posts[k].end);
		if (!checked)
			return route->text;
	}
	return NULL;
}
