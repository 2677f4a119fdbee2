#include "gateway/http1/upstream.h"

#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "gateway/exchange/private.h"
#include "gateway/http1/pool.h"
#include "gateway/tls/tls.h"
#include "router/router.h"

static bool method_is(const struct exchange *x, const char *method)
{
	return strcmp(x->request.method, method) == 0;
}

static bool is_repeatable(const struct exchange *x)
{
	return x->request.length == 0 &&
	       (method_is(x, "GET") || method_is(x, "HEAD") || method_is(x, "OPTIONS"));
}

/* A server that does not expect a body may read it as the next request, which nobody judged. */
static bool has_odd_body(const struct exchange *x)
{
	return x->request.length != 0 && !method_is(x, "POST") && !method_is(x, "PUT") &&
	       !method_is(x, "PATCH");
}

/* Counts what was added to the wire since it held @before bytes, and cuts it at limits.upload. */
static void count_sent(struct link *link, size_t before)
{
	size_t len = (size_t)MIN(link->wire.out.len - before, router_upload_left());

	buf_truncate(&link->wire.out, before + len);
	link->x->private->flow->bytes_up += len;
	router_note_traffic(len, 0);
}

/* The service's host, as the client knows it. */
static char *public_authority(const struct exchange *x, char out[static AUDIT_TARGET_MAX])
{
	audit_target(&x->target, out);
	if (x->target.port == (x->request.tls ? 443 : 80))
		*strrchr(out, ':') = '\0';
	return out;
}

static void write_fields(struct exchange *x, struct buf *out)
{
	const struct credential *credential = x->private->now.credential;
	char authority[AUDIT_TARGET_MAX];

	if (credential && credential->names.n > 0) {
		fields_remove_like(&x->request.fields, (const char *const *)credential->names.v);
		for (size_t i = 0; i < credential->names.n; i++)
			http1_write_field(out, credential->names.v[i], credential->values.v[i]);
	}
	http1_write_fields(out, &x->request.fields);
	if (x->service->upstream.url) {
		http1_write_field(out, "X-Forwarded-Host", public_authority(x, authority));
		http1_write_field(out, "X-Forwarded-Proto", x->request.tls ? "https" : "http");
	}
}

static void on_body(const char *data, size_t len, void *arg)
{
	origin_data(((struct link *)arg)->x, data, len);
}

static void expect_response(struct link *link)
{
	link->reader.body = on_body;
	link->reader.arg = link;
	http1_expect(&link->reader,
		     method_is(link->x, "HEAD") ? HTTP1_RESPONSE_TO_HEAD : HTTP1_RESPONSE);
}

static void send_head(struct link *link)
{
	struct exchange *x = link->x;
	const struct request *request = &x->request;
	struct buf *out = &link->wire.out;
	size_t before = out->len;

	buf_add_str(out, request->method);
	buf_add_char(out, ' ');
	buf_add_str(out, x->service->upstream.prefix ?: "");
	buf_add(out, request->path.sent.data, request->path.sent.len);
	buf_add(out, request->query.data, request->query.len);
	buf_add_str(out, " HTTP/1.1\r\n");
	http1_write_field(out, "Host", link->authority);
	write_fields(x, out);
	if (request->has_body)
		http1_write_framing(out, request->length);
	link->request.last = request->websocket || has_odd_body(x);
	if (link->request.last)
		buf_add_str(out, request->websocket ? HTTP1_UPGRADE : HTTP1_CLOSE);
	buf_add_str(out, "\r\n");
	count_sent(link, before);
	link->request.head_sent = true;
	expect_response(link);
}

static bool send_body(struct link *link)
{
	struct exchange *x = link->x;
	struct buf *out = &link->wire.out;
	bool chunked = x->request.length == LENGTH_UNKNOWN;
	size_t before = out->len;

	if (link->request.body_sent || wire_congested(&link->wire) ||
	    (x->upload.len == 0 && !x->upload_done))
		return false;
	if (chunked && x->upload.len > 0)
		http1_write_chunk(out, x->upload.data, x->upload.len);
	else
		buf_add(out, x->upload.data, x->upload.len);
	buf_truncate(&x->upload, 0);
	if (chunked && x->upload_done)
		http1_write_chunk(out, "", 0);
	link->request.body_sent = x->upload_done;
	if (out->len > before)
		count_sent(link, before);
	return true;
}

/* A pinned upstream knows itself by its own name, which leads nowhere from inside. */
static void restore_location(const struct link *link)
{
	struct exchange *x = link->x;
	const struct service_upstream *pinned = &x->service->upstream;
	const char *location = fields_get(&x->response.fields, "Location"), *rest;
	AUTO_FREE char *own = NULL, *restored = NULL;
	char authority[AUDIT_TARGET_MAX];

	if (!pinned->url || !location || text_after(location, "//"))
		return;
	own = xasprintf("http%s://%s", pinned->tls ? "s" : "", link->authority);
	rest = *location == '/' ? location : text_after(location, own);
	rest = rest ? text_after(rest, pinned->prefix) : NULL;
	if (!rest || !strchr("/?#", *rest) || (*location == '/' && !*pinned->prefix))
		return;
	restored = xasprintf("http%s://%s%s", x->request.tls ? "s" : "",
			     public_authority(x, authority), rest);
	fields_set(&x->response.fields, "Location", restored);
}

static void fail_with(struct link *link, const char *what, const char *why)
{
	AUTO_FREE char *text = xasprintf("%s: %s", what, why);

	exchange_fail(link->x, 502, text);
}

static void take_head(struct link *link)
{
	struct exchange *x = link->x;

	if (!http1_take_response(&link->reader, &x->response)) {
		fail_with(link, "the upstream's response is malformed", link->reader.why);
	} else if (x->response.status == 101 && !x->request.websocket) {
		exchange_fail(x, 502, "the upstream switched protocols unasked");
	} else if (x->response.status < 200 && x->response.status != 101) {
		expect_response(link);
	} else {
		link->request.responding = true;
		link->request.upgraded = x->response.status == 101;
		link->request.body_sent &= !link->request.upgraded;
		restore_location(link);
		origin_head(x);
	}
}

static void complete(struct link *link)
{
	link->request.complete = true;
	origin_end(link->x);
}

static void take_stream_end(struct link *link)
{
	struct exchange *x = link->x;
	const struct wire *wire = &link->wire;

	if (!wire->error && (link->request.upgraded || http1_ends_with_stream(&link->reader))) {
		complete(link);
	} else if (link->reused && !link->reader.begun && is_repeatable(x)) {
		pool_return(link, false);
		x->origin_state = pool_take(x, POOL_NEW);
	} else if (tls_distrusted(wire->ssl)) {
		fail_with(link, "the upstream's certificate is not trusted (see network.ca)",
			  wire->error);
	} else {
		fail_with(link, "the upstream broke off",
			  wire->error ?: "it closed the connection");
	}
}

static bool parse(struct link *link)
{
	size_t len = cursor_left(&link->wire.in);
	enum http1_status status;

	if (link->request.upgraded) {
		if (len > 0)
			origin_data(link->x, (const char *)link->wire.in.at, len);
		return cursor_skip(&link->wire.in, len) && len > 0;
	}
	status = http1_read(&link->reader, &link->wire.in);
	if (status == HTTP1_HEAD)
		take_head(link);
	else if (status == HTTP1_END)
		complete(link);
	else if (status == HTTP1_ERROR)
		fail_with(link, "the upstream's response is malformed", link->reader.why);
	return status != HTTP1_MORE || len > 0;
}

static bool receive(struct link *link)
{
	struct wire *wire = &link->wire;

	if (wire_fill(wire)) {
		link->x->private->flow->bytes_down += cursor_left(&wire->in);
		router_note_traffic(0, cursor_left(&wire->in));
	}
	if (parse(link))
		return true;
	if (!wire->ended)
		return false;
	take_stream_end(link);
	return true;
}

static bool step(struct exchange *x)
{
	struct link *link = x->origin_state;
	bool progress;

	if (!link)
		link = x->origin_state = pool_take(x, is_repeatable(x) ? POOL_ANY : POOL_FRESH);
	if (!link->connected)
		return false;
	if (!link->request.head_sent)
		send_head(link);
	progress = send_body(link);
	if (!origin_congested(x) && receive(link))
		return true;
	return wire_flush(&link->wire) || progress;
}

static void release(struct exchange *x)
{
	struct link *link = x->origin_state;

	if (link)
		pool_return(link, link->request.complete && link->request.body_sent &&
					  !link->request.last && link->reader.keep_alive &&
					  !link->wire.ended && !link->wire.unwritable &&
					  cursor_left(&link->wire.in) == 0 &&
					  wire_unsent(&link->wire) == 0);
}

const struct exchange_origin upstream_origin = { step, release };
