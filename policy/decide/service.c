#include "policy/decide/service.h"

#include <string.h>

#include "base/secret_patterns.h"
#include "policy/decide/provider.h"

#define BEARER "Authorization: Bearer " SERVICE_SECRET

const char *const service_kinds[] = { "http", "openai", "anthropic", "gemini", "mcp", NULL };

const struct service *service_find(const struct services *services, const char *name)
{
	for (size_t i = 0; i < services->n; i++)
		if (strcmp(services->v[i]->name, name) == 0)
			return services->v[i];
	return NULL;
}

bool service_is_model(const struct service *service)
{
	return provider_of(service->kind) != NULL;
}

static bool header_uses(const struct service *service, const char *mark)
{
	for (size_t i = 0; i < service->headers.n; i++)
		if (strstr(service->headers.v[i], mark))
			return true;
	return false;
}

const char *service_header(const struct service *service, size_t index)
{
	const struct provider *provider = provider_of(service->kind);

	if (index < service->headers.n)
		return service->headers.v[index];
	if (index == service->headers.n && service->secret.kind != SECRET_NONE &&
	    !header_uses(service, SERVICE_SECRET))
		return provider && provider->secret_header ? provider->secret_header : BEARER;
	return NULL;
}

bool service_signs(const struct service *service)
{
	return header_uses(service, ": " SERVICE_SIGV4);
}

bool service_has_identity(const struct service *service)
{
	return header_uses(service, SERVICE_IDENTITY);
}

bool service_has_credential(const struct service *service)
{
	return service->secret.kind != SECRET_NONE || service_has_identity(service);
}

const char *service_bars_method(const struct service *service, const char *method)
{
	if (strcmp(method, METHOD_WEBSOCKET) == 0 && service_is_model(service))
		return "a model's WebSocket cannot be checked; use HTTP";
	if (strcmp(method, "TRACE") == 0 && service_has_credential(service))
		return "TRACE would send the credential back";
	return NULL;
}

const char *service_literal_credential(const struct service *service, size_t index)
{
	const char *header = service->headers.v[index];

	if (strstr(header, SERVICE_SECRET) || strstr(header, SERVICE_IDENTITY))
		return credential_in_text(header, strlen(header));
	return credential_in_header(header);
}
