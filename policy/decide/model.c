#include "policy/decide/model.h"

#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "policy/decide/provider.h"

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
	return strpbrk(name, "?#%;\\") || strstr(name, "://") || strstr(name, "..");
}

bool model_admit_names_tool(const char *entry)
{
	return text_after(entry, "tool:") || text_after(entry, "tool.") ||
	       text_after(entry, "tool_choice:") || text_after(entry, "tool_name:");
}

/* The guard refuses a WebSocket, and reads a body only on a route that has a grammar. */
static bool passes_unread(const struct service *service, const struct route *rule)
{
	struct route_match match;

	if (!rule->method)
		return true;
	if (!strcmp(rule->method, "GET") || !strcmp(rule->method, "HEAD") ||
	    !strcmp(rule->method, METHOD_WEBSOCKET))
		return false;
	match = provider_route(provider_of(service->kind), rule->method, rule->strict);
	free(match.name);
	return !match.route || match.route->grammar == NO_BODY;
}

const char *model_unchecked_rule(const struct service *service)
{
	for (size_t i = 0; i < service->allow.n; i++) {
		const struct route *rule = &service->allow.v[i];

		if (!strchr(rule->strict, '*') && passes_unread(service, rule))
			return rule->text;
	}
	return NULL;
}
