#include "launcher/credentials/token.h"

#include <sodium.h>
#include <string.h>
#include <time.h>

#include "base/alloc.h"
#include "base/base64.h"
#include "base/json.h"
#include "base/text.h"
#include "policy/parse/dest.h"

#define TOKEN_ID_SIZE 16

/* A SPIFFE ID has few characters to choose from, no escapes of its own, and no dot segments. */
static void add_segment(struct buf *id, const char *text)
{
	buf_add_char(id, '/');
	for (const char *c = text; *c; c++)
		if (ascii_is_alnum(*c) || strchr("-_", *c) || (*c == '.' && c != text))
			buf_add_char(id, *c);
		else
			buf_printf(id, "_%02X", (unsigned char)*c);
}

static json_t *audience_of(const struct service *service)
{
	AUTO_STRV struct strv hosts = { 0 };

	if (service->audience)
		return json_from_text(service->audience);
	for (size_t i = 0; i < service->hosts.n; i++) {
		const struct rule *rule = &service->hosts.v[i];
		struct ports ports = rule->ports;

		if (ports.first == ports.last && (ports.first == 80 || ports.first == 443))
			ports = (struct ports){ 0 };
		strv_take(&hosts, dest_format(&rule->host, ports));
	}
	strv_sort_unique(&hosts);
	return hosts.n == 1 ? json_from_text(hosts.v[0]) : json_from_argv(hosts.v);
}

char *token_subject(const struct launch_plan *plan)
{
	struct buf subject = { 0 };

	buf_printf(&subject, "spiffe://%s/owner", plan->policy->trust_domain ?: TOKEN_TRUST_DOMAIN);
	add_segment(&subject, plan->policy->owner ?: plan->account.caller);
	buf_printf(&subject, "/run/%s", plan->run.id);
	return buf_take(&subject);
}

json_t *token_claims(const struct launch_plan *plan, const struct service *service)
{
	const char *owner = plan->policy->owner ?: plan->account.caller;
	AUTO_FREE char *issuer =
		xasprintf("spiffe://%s", plan->policy->trust_domain ?: TOKEN_TRUST_DOMAIN);
	AUTO_FREE char *subject = token_subject(plan);
	AUTO_BUF struct buf id = { 0 };
	const json_int_t now = time(NULL);
	uint8_t random[TOKEN_ID_SIZE];

	randombytes_buf(random, sizeof(random));
	base64url_add(&id, random, sizeof(random));
	return json_pack("{ss ss so sI sI ss so ss ss so}", "iss", issuer, "sub", subject, "aud",
			 audience_of(service), "iat", now, "exp", now + TOKEN_LIFE_S, "jti",
			 id.data, "owner", json_from_text(owner), "run", plan->run.id,
			 "egress_hash", plan->egress_hash, "service",
			 json_from_text(service->name));
}

json_t *token_event(const struct service *service, const char *token)
{
	static const char *const shown[] = { "sub", "aud", "jti", "exp", "egress_hash" };
	AUTO_JSON json_t *header = token_part(token, 0), *claims = token_part(token, 1);
	json_t *event =
		json_pack("{ss so sO?}", "event", "token", "service", json_from_text(service->name),
			  "kid", json_object_get(header, "kid"));

	for (size_t i = 0; i < ARRAY_LEN(shown); i++)
		json_object_set(event, shown[i], json_object_get(claims, shown[i]));
	return event;
}

json_t *token_part(const char *text, unsigned index)
{
	AUTO_BUF struct buf part = { 0 };

	for (; text && index > 0; index--)
		text = strchr(text, '.') ? strchr(text, '.') + 1 : NULL;
	if (!text || !strchr(text, '.') || !base64_decode(&part, text, strcspn(text, ".")))
		return NULL;
	return json_loadb(buf_str(&part), part.len, 0, NULL);
}
