#include "gateway/exchange/upstream.h"

#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "gateway/exchange/private.h"
#include "router/router.h"

const struct exchange_origin *upstream_origin;

struct target upstream_peer(const struct exchange *x)
{
	/* Under a `map`, the server hears the name that the client used. */
	struct target peer =
		x->service == &unnamed_service ? x->target : x->private->state.upstream;

	/* "localhost" is dialled by address. */
	peer.name = x->service->upstream.host.name ?: peer.name;
	return peer;
}

bool upstream_uses_tls(const struct exchange *x)
{
	return x->service->upstream.url ? x->service->upstream.tls : x->request.tls;
}

char *upstream_authority(const struct target *peer, bool tls, char out[static AUDIT_TARGET_MAX])
{
	audit_target(peer, out);
	if (peer->port == (tls ? 443 : 80))
		*strrchr(out, ':') = '\0';
	return out;
}

struct dial *upstream_dial(struct exchange *x, dial_done *done, void *arg)
{
	return dial_start(&x->private->state.upstream, x->verdict.may_reach_service, done, arg);
}

void upstream_note_address(struct exchange *x, const struct addr *addr)
{
	x->private->flow->peer = *addr;
}

bool upstream_connected(struct exchange *x, const struct dial_result *result)
{
	char address[ADDR_TEXT_MAX];
	AUTO_FREE char *why = NULL;

	if (result->outcome == DIAL_CONNECTED) {
		upstream_note_address(x, &result->addr);
	} else if (result->outcome == DIAL_DENIED) {
		audit_set_text(exchange_notes(x), "address", addr_format(&result->addr, address));
		why = xasprintf("the upstream's address is refused: %s", result->denial.reason);
		exchange_refuse(x, 403, &result->denial, why);
	} else {
		why = xasprintf("cannot connect to the upstream: %s", result->error);
		exchange_fail(x, 502, why);
	}
	return result->outcome == DIAL_CONNECTED;
}

void upstream_each_field(struct exchange *x,
			 void (*add)(void *arg, const char *name, const char *value), void *arg)
{
	const struct credential *credential = x->private->state.credential;
	struct fields *fields = &x->request.fields;
	char host[AUDIT_TARGET_MAX];

	if (credential && credential->names.n > 0) {
		fields_remove_like(fields, (const char *const *)credential->names.v);
		for (size_t i = 0; i < credential->names.n; i++)
			if (sigv4_is_key(credential->values.v[i]))
				sigv4_sign(x, credential->values.v[i], add, arg);
			else
				add(arg, credential->names.v[i], credential->values.v[i]);
	}
	for (size_t i = 0; i < fields->n; i++)
		add(arg, field_name(fields, i), field_value(fields, i));
	if (x->service->upstream.url) {
		add(arg, "X-Forwarded-Host", upstream_authority(&x->target, x->request.tls, host));
		add(arg, "X-Forwarded-Proto", x->request.tls ? "https" : "http");
	}
}

size_t upstream_count_sent(struct exchange *x, size_t len)
{
	len = (size_t)MIN(len, router_upload_left());
	x->private->flow->bytes_up += len;
	router_note_traffic(len, 0);
	return len;
}

void upstream_count_received(struct exchange *x, size_t len)
{
	x->private->flow->bytes_down += len;
	router_note_traffic(0, len);
}

void upstream_restore_location(struct exchange *x)
{
	const struct target peer = upstream_peer(x);
	const struct service_upstream *pinned = &x->service->upstream;
	const char *location = fields_get(&x->response.fields, "Location"), *rest;
	AUTO_FREE char *upstream_url = NULL, *restored = NULL;
	char authority[AUDIT_TARGET_MAX];

	if (!pinned->url || !location || text_after(location, "//"))
		return;
	upstream_url = xasprintf("http%s://%s", pinned->tls ? "s" : "",
				 upstream_authority(&peer, pinned->tls, authority));
	rest = *location == '/' ? location : text_after(location, upstream_url);
	rest = rest ? text_after(rest, pinned->prefix) : NULL;
	if (!rest || !strchr("/?#", *rest) || (*location == '/' && !*pinned->prefix))
		return;
	restored = xasprintf("http%s://%s%s", x->request.tls ? "s" : "",
			     upstream_authority(&x->target, x->request.tls, authority), rest);
	fields_set(&x->response.fields, "Location", restored);
}
