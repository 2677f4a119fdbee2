/* Sends a request to its upstream server over HTTP/1.1, and reads the response. */
#include <string.h>

#include "gateway/exchange/upstream.h"
#include "gateway/http1/pool.h"

static size_t kept_total;

static bool method_is(const struct exchange *x, const char *method)
{
	return strcmp(x->request.method, method) == 0;
}

/* A server that does not expect a body may read it as the next request, which nobody judged. */
static bool has_unexpected_body(const struct exchange *x)
{
	return x->request.length != 0 && !method_is(x, "POST") && !method_is(x, "PUT") &&
	       !method_is(x, "PATCH");
}

/* Counts what was added to @out since it held @before bytes, and cuts it at limits.upload. */
static void count_sent(struct exchange *x, struct buf *out, size_t before)
{
	buf_truncate(out, before + upstream_count_sent(x, out->len - before));
}

static void write_field(void *out, const char *name, const char *value)
{
	http1_write_field(out, name, value);
}

static void on_body(const char *data, size_t len, void *arg)
{
	origin_data(((struct server *)arg)->x, data, len);
}

static void expect_response(struct server *server)
{
	server->reader.body = on_body;
	server->reader.arg = server;
	http1_expect(&server->reader,
		     method_is(server->x, "HEAD") ? HTTP1_RESPONSE_TO_HEAD : HTTP1_RESPONSE);
}

static void send_head(struct server *server)
{
	struct exchange *x = server->x;
	const struct request *request = &x->request;
	struct buf *out = &server->link->conn.out;
	size_t before = out->len;

	buf_add_str(out, request->method);
	buf_add_char(out, ' ');
	upstream_add_target(x, out);
	buf_add_str(out, " HTTP/1.1\r\n");
	http1_write_field(out, "Host", upstream_host(x, server->link->site->authority));
	upstream_each_field(x, write_field, out);
	if (request->has_body)
		http1_write_framing(out, request->length);
	if (request->accepts_trailers)
		buf_add_str(out, "TE: trailers\r\n");
	server->request.last = request->upgrade.len > 0 || has_unexpected_body(x);
	if (request->upgrade.len > 0)
		http1_write_upgrade(out, request);
	else if (server->request.last)
		buf_add_str(out, HTTP1_CLOSE);
	buf_add_str(out, "\r\n");
	count_sent(x, out, before);
	server->request.head_sent = true;
	expect_response(server);
}

static void forget_body(struct server *server)
{
	kept_total -= server->request.kept.len;
	buf_free(&server->request.kept);
	server->request.forgot = true;
}

/* In the clear, only its answer shows that a server speaks HTTP/1. */
static void keep_body(struct server *server, const struct buf *piece)
{
	const struct site *site = server->link->site;

	if (site->speaks || site->to.tls || server->request.forgot ||
	    server->request.kept.len > POOL_KEPT_MAX || kept_total > EXCHANGE_HELD_MAX) {
		forget_body(server);
		return;
	}
	buf_add(&server->request.kept, piece->data, piece->len);
	kept_total += piece->len;
}

static bool send_body(struct server *server)
{
	struct exchange *x = server->x;
	struct buf *out = &server->link->conn.out;
	bool chunked = x->request.length == LENGTH_UNKNOWN && !server->request.upgraded;
	size_t before = out->len;

	if (server->request.body_sent || connection_congested(&server->link->conn) ||
	    (x->upload.len == 0 && !x->upload_done))
		return false;
	if (x->upload.len > 0)
		keep_body(server, &x->upload);
	if (chunked && x->upload.len > 0)
		http1_write_chunk(out, x->upload.data, x->upload.len);
	else
		buf_add(out, x->upload.data, x->upload.len);
	buf_truncate(&x->upload, 0);
	if (chunked && x->upload_done)
		http1_write_last_chunk(out, &x->request.trailers);
	server->request.body_sent = x->upload_done;
	if (out->len > before)
		count_sent(x, out, before);
	return true;
}

static bool was_asked_for(const struct server *server)
{
	const struct request *request = &server->x->request;

	return request->websocket ? server->reader.to_websocket :
				    request->upgrade.len > 0 && server->request.body_sent;
}

static void take_head(struct server *server)
{
	struct exchange *x = server->x;

	server->link->site->speaks |= VERSION_HTTP1;
	if (!http1_take_response(&server->reader, &x->response)) {
		upstream_fail(server->x, "the upstream's response is malformed",
			      server->reader.why);
	} else if (x->response.status == 101 && !was_asked_for(server)) {
		exchange_fail(x, 502, "the upstream switched protocols unasked");
	} else if (x->response.status < 200 && x->response.status != 101) {
		expect_response(server);
	} else {
		server->request.responding = true;
		server->request.upgraded = x->response.status == 101;
		server->request.body_sent &= !server->request.upgraded;
		origin_head(x);
	}
}

static void complete(struct server *server)
{
	server->request.complete = true;
	fields_add_all(&server->x->response.trailers, &server->reader.trailers);
	origin_end(server->x);
}

static void take_stream_end(struct server *server)
{
	struct exchange *x = server->x;
	const struct connection *conn = &server->link->conn;

	if (!conn->error && (server->request.upgraded || http1_ends_with_stream(&server->reader))) {
		complete(server);
	} else if (!server->reused || server->reader.begun || !upstream_is_repeatable(x) ||
		   !upstream_try_again(x)) {
		upstream_fail(x, "the upstream broke off",
			      conn->error ?: "it closed the connection");
	}
}

/* In the clear, a server that knows only HTTP/2 opens with its settings, whatever it is sent. */
static bool speaks_http2(const struct server *server)
{
	struct cursor in = server->link->conn.in;
	uint32_t length_and_type;

	return !server->reused && !server->reader.begun && !server->request.responding &&
	       !server->link->site->to.tls && cursor_be32(&in, &length_and_type) &&
	       (length_and_type & 0xffff00ff) == 4;
}

static void switch_to_http2(struct server *server)
{
	struct exchange *x = server->x;
	struct buf *kept = &server->request.kept;

	server->link->site->lacks = VERSION_HTTP1;
	if (kept->len > 0) {
		kept_total -= kept->len;
		buf_add(kept, buf_str(&x->upload), x->upload.len);
		buf_free(&x->upload);
		x->upload = *kept;
		*kept = (struct buf){ 0 };
	}
	if (server->request.forgot || !upstream_try_again(x))
		exchange_fail(x, 502, "the upstream speaks only HTTP/2; send the request again");
}

static bool parse(struct server *server)
{
	size_t len = cursor_left(&server->link->conn.in);
	enum http1_status status;

	if (server->request.upgraded) {
		if (len > 0)
			origin_data(server->x, (const char *)server->link->conn.in.at, len);
		return cursor_skip(&server->link->conn.in, len) && len > 0;
	}
	status = http1_read(&server->reader, &server->link->conn.in);
	if (status == HTTP1_HEAD)
		take_head(server);
	else if (status == HTTP1_END)
		complete(server);
	else if (status == HTTP1_ERROR)
		upstream_fail(server->x, "the upstream's response is malformed",
			      server->reader.why);
	return status != HTTP1_MORE || len > 0;
}

static bool receive(struct server *server)
{
	struct connection *conn = &server->link->conn;

	if (connection_fill(conn))
		upstream_count_received(server->x, cursor_left(&conn->in));
	if (speaks_http2(server))
		switch_to_http2(server);
	else if (parse(server))
		return true;
	else if (conn->ended)
		take_stream_end(server);
	else
		return false;
	return true;
}

static bool step(struct exchange *x)
{
	struct server *server = x->origin_state;
	bool progress;

	if (!server->request.head_sent && method_is(x, "CONNECT")) {
		exchange_fail(x, 502, "a tunnel in HTTP/2 needs a server that speaks it");
		return true;
	}
	if (!server->request.head_sent)
		send_head(server);
	progress = send_body(server);
	if (!origin_congested(x) && receive(server))
		return true;
	return connection_flush(&server->link->conn) || progress;
}

static void release(struct exchange *x)
{
	struct server *server = x->origin_state;

	if (!server)
		return;
	forget_body(server);
	pool_return(server, server->request.complete && server->request.body_sent &&
				    !server->request.last && server->reader.keep_alive &&
				    !server->link->conn.ended && !server->link->conn.unwritable &&
				    cursor_left(&server->link->conn.in) == 0 &&
				    connection_unsent(&server->link->conn) == 0);
}

const struct exchange_origin http1_origin = { step, release, .remote = true };
