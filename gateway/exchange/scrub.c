#include "gateway/exchange/private.h"

#include <string.h>

#include "policy/decide/provider.h"

#define PARAMETER_NAME_MAX 32

static const char *const credential_fields[] = {
	"Authorization",   "Cookie",	    "Api-Key",	      "X-Api-Key",
	"X-Goog-Api-Key",  "X-Auth-Token",  "X-Auth-Key",     "X-Access-Token",
	"Private-Token",   "Job-Token",	    "Deploy-Token",   "X-Amz-Security-Token",
	"X-JFrog-Art-Api", "X-Vault-Token", "X-NuGet-ApiKey", NULL,
};

static const char *const credential_parameters[] = {
	"access_token", "private_token", "job_token", "oauth_token", "api_key", "apikey", NULL,
};

static const char *const rerouting_fields[] = {
	"Forwarded",	       "X-Forwarded-For",
	"X-Forwarded-Host",    "X-Forwarded-Port",
	"X-Forwarded-Proto",   "X-Forwarded-Prefix",
	"X-Forwarded-Uri",     "X-Host",
	"X-Original-URL",      "X-Original-URI",
	"X-Rewrite-URL",       "Proxy",
	"Proxy-Authorization", NULL,
};

static const char *const method_fields[] = {
	"X-HTTP-Method-Override",
	"X-HTTP-Method",
	"X-Method-Override",
	NULL,
};

/* The last two are Google's, whose second can set any header field. */
static const char *const method_parameters[] = { "_method", "$httpMethod", "$httpHeaders", NULL };

/* With escapes undone, and cut short if it is longer than any that matters. */
static void parameter_name(const char *at, char out[static PARAMETER_NAME_MAX])
{
	size_t n = 0;

	for (; !strchr("=&;", *at) && n < PARAMETER_NAME_MAX - 1; at++) {
		int byte = url_escape_at(at, strnlen(at, 3));

		out[n++] = (char)(byte < 0 ? *at : byte);
		at += byte < 0 ? 0 : 2;
	}
	out[n] = '\0';
	out[strcspn(out, "[")] = '\0';
}

static bool is_credential(const char *name, const struct service *service)
{
	const struct provider *provider = provider_of(service->kind);

	if (service->client_auth == CLIENT_AUTH_PASS)
		return false;
	return name_is_like_any(name, credential_parameters) ||
	       (provider && provider->secret_parameter &&
		strcmp(name, provider->secret_parameter) == 0);
}

/* Leaves the other parameters exactly as they are. */
static bool scrub_query(struct buf *query, const struct service *service)
{
	bool one_method = true;
	size_t kept = 0;

	for (size_t at = 0, len; at < query->len; at += len) {
		char name[PARAMETER_NAME_MAX];

		len = 1 + strcspn(query->data + at + 1, "&;");
		parameter_name(query->data + at + 1, name);
		one_method &= !name_is_like_any(name, method_parameters) &&
			      !name_is_like_any(name, method_fields);
		if (is_credential(name, service))
			continue;
		memmove(query->data + kept, query->data + at, len);
		kept += len;
	}
	buf_truncate(query, kept);
	if (kept > 0)
		query->data[0] = '?';
	return one_method;
}

bool scrub_request(struct request *request, const struct service *service)
{
	if (service->client_auth == CLIENT_AUTH_DROP)
		fields_remove_like(&request->fields, credential_fields);
	fields_remove_like(&request->fields, rerouting_fields);
	return scrub_query(&request->query, service) &&
	       fields_remove_like(&request->fields, method_fields) == 0;
}
