#include "gateway/exchange/upstream.h"

#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "gateway/exchange/private.h"
#include "router/router.h"

const struct exchange_origin *upstream_origin;

struct destination upstream_destination(const struct target *target, const struct verdict *verdict,
					bool client_tls)
{
	const struct service_upstream *pinned = &verdict->service->upstream;
	struct destination to = {
		.service = verdict->service,
		.dialled = verdict->upstream,
		/* Under a `map`, the server hears the name that the client used. */
		.peer = verdict->service == &unnamed_service ? *target : verdict->upstream,
		.tls = pinned->url ? pinned->tls : client_tls,
		.avoid_services =
			verdict->service == &unnamed_service && verdict->may_reach_service,
	};

	/* "localhost" is dialled by address. */
	to.peer.name = pinned->host.name ?: to.peer.name;
	return to;
}

const struct destination *upstream_of(const struct exchange *x)
{
	return &x->private->state.destination;
}

char *upstream_authority(const struct target *peer, bool tls, char out[static AUDIT_TARGET_MAX])
{
	audit_target(peer, out);
	if (peer->port == (tls ? 443 : 80))
		*strrchr(out, ':') = '\0';
	return out;
}

void upstream_note_address(struct exchange *x, const struct addr *addr)
{
	x->private->flow->peer = *addr;
}

void upstream_not_connected(struct exchange *x, const struct dial_result *result)
{
	char address[ADDR_TEXT_MAX];
	AUTO_FREE char *why = NULL;

	if (result->outcome == DIAL_DENIED) {
		audit_set_text(exchange_notes(x), "address", addr_format(&result->addr, address));
		why = xasprintf("the upstream's address is refused: %s", result->denial.reason);
		exchange_refuse(x, 403, &result->denial, why);
	} else {
		why = xasprintf("cannot connect to the upstream: %s", result->error);
		exchange_fail(x, 502, why);
	}
}

void upstream_fail(struct exchange *x, const char *what, const char *why)
{
	AUTO_FREE char *text = xasprintf("%s: %s", what, why);

	exchange_fail(x, 502, text);
}

bool upstream_is_repeatable(const struct exchange *x)
{
	const char *method = x->request.method;

	return x->request.length == 0 &&
	       (strcmp(method, "GET") == 0 || strcmp(method, "HEAD") == 0 ||
		strcmp(method, "OPTIONS") == 0);
}

bool upstream_try_again(struct exchange *x)
{
	if (x->private->state.attempts == UPSTREAM_RETRIES_MAX)
		return false;
	x->private->state.attempts++;
	x->origin->release(x);
	x->origin = upstream_origin;
	x->origin_state = NULL;
	return true;
}

bool upstream_is_retrying(const struct exchange *x)
{
	return x->private->state.attempts > 0;
}

const char *upstream_host(const struct exchange *x, const char *usual)
{
	const struct buf *asked = &x->request.authority;

	return exchange_is_observed(x) && asked->len > 0 ? asked->data : usual;
}

void upstream_add_target(const struct exchange *x, struct buf *out)
{
	const struct request *request = &x->request;

	if (exchange_is_observed(x)) {
		buf_add(out, request->target.data, request->target.len);
		return;
	}
	buf_add_str(out, x->service->upstream.prefix ?: "");
	buf_add(out, request->path.sent.data, request->path.sent.len);
	buf_add(out, request->query.data, request->query.len);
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
	const struct target peer = upstream_of(x)->peer;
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
