#include "launcher/credentials/base_url.h"

#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/text.h"
#include "policy/decide/decide.h"
#include "policy/parse/dest.h"

#define HTTPS_PORT 443

/* The variables by which the vendors' clients are sent elsewhere. */
static const struct base_url {
	const char *variable, *key;
	const char *host, *path; /* the vendor's own; clients leave `path` out of their requests */
} base_urls[] = {
	{ "ANTHROPIC_BASE_URL", "ANTHROPIC_API_KEY", "api.anthropic.com", "" },
	{ "OPENAI_BASE_URL", "OPENAI_API_KEY", "api.openai.com", "/v1" },
	{ "OPENAI_API_BASE", "OPENAI_API_KEY", "api.openai.com", "/v1" },
	{ "OPENAI_BASE_URL", "OPENAI_API_KEY", "chatgpt.com", "/v1" },
	{ "GOOGLE_GEMINI_BASE_URL", "GEMINI_API_KEY", "generativelanguage.googleapis.com", "" },
	{ "OPENROUTER_BASE_URL", "OPENROUTER_API_KEY", "openrouter.ai", "/api/v1" },
};

static struct verdict decide_host(const struct policy *p, const char *host)
{
	const struct target t = { .proto = PROTO_TCP, .name = host, .port = HTTPS_PORT };

	return decide_connect(p, &t, NULL);
}

static bool has_variable(const struct strv *env, const char *name)
{
	for (size_t i = 0; i < env->n; i++)
		if (*(text_after(env->v[i], name) ?: "") == '=')
			return true;
	return false;
}

static bool leads_to(const char *url, const char *host)
{
	AUTO_FREE char *origin = dest_of_url(url);
	struct dest d = { 0 };
	struct error ignored;
	bool same = dest_parse(origin, &d, &ignored) == 0 && d.host.name &&
		    strcmp(d.host.name, host) == 0;

	free(d.host.name);
	return same;
}

/* The URL as `upstream` takes it, for a shell. One that may hold a secret is not shown. */
static char *as_upstream(const struct base_url *row, const char *url)
{
	AUTO_FREE char *text = text_escape(url, strlen(url));
	size_t len = strlen(text);

	if (strpbrk(text, "@?"))
		return xstrdup("URL");
	while (len > 0 && text[len - 1] == '/')
		text[--len] = '\0';
	if (text_ends_with(text, row->path))
		text[len - strlen(row->path)] = '\0';
	return text_shell_quote(text);
}

static char *explain(const struct base_url *row, const char *url, const struct service *service)
{
	AUTO_FREE char *upstream = as_upstream(row, url);
	AUTO_FREE char *heed =
		service ? xasprintf("--set service.%s.upstream=%s", service->name, upstream) :
			  xasprintf("--env %s, and allow its host", row->variable);

	return xasprintf(
		"%s is set, but the policy sends the agent's calls and their key to %s. To "
		"use that URL, add %s; to use the vendor, add --env %s=https://%s%s",
		row->variable, row->host, heed, row->variable, row->host, row->path);
}

static int check_variable(const struct launch_plan *plan, const struct base_url *row,
			  const char *url, struct error *err)
{
	const struct policy *p = plan->policy;
	const struct verdict v = decide_host(p, row->host);
	const struct service *service = v.service;
	AUTO_STRV struct strv inside = { 0 };
	AUTO_FREE char *text = NULL;

	/* A policy that sets the variable, or an `upstream`, has said where the calls are to go. */
	if (!v.allow || leads_to(url, row->host) || has_variable(&p->env.set, row->variable) ||
	    (service && service->upstream.url))
		return 0;
	policy_env_apply(&p->env, environ, &inside);
	if (!service && (has_variable(&inside, row->variable) || !has_variable(&inside, row->key)))
		return 0;
	text = explain(row, url, service);
	if (service && service->secret.kind == SECRET_ENV &&
	    strcmp(service->secret.source, row->key) == 0 && !has_variable(&inside, row->variable))
		return fail(err, EINVAL, "%s", text);
	say("warning: %s", text);
	return 0;
}

int base_url_check(const struct launch_plan *plan, struct error *err)
{
	int r = 0;

	for (size_t i = 0; i < ARRAY_LEN(base_urls) && r == 0; i++) {
		const char *url = getenv(base_urls[i].variable);

		if (url && *url)
			r = check_variable(plan, &base_urls[i], url, err);
	}
	return r;
}
