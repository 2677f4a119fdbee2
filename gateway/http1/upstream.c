/* Sends a request to its upstream server over HTTP/1.1, and reads the response. */
#include <string.h>

#include "base/alloc.h"
#include "gateway/exchange/upstream.h"
#include "gateway/http1/pool.h"
#include "gateway/tls/tls.h"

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
	struct buf *out = &server->conn.out;
	size_t before = out->len;

	buf_add_str(out, request->method);
	buf_add_char(out, ' ');
	buf_add_str(out, x->service->upstream.prefix ?: "");
	buf_add(out, request->path.sent.data, request->path.sent.len);
	buf_add(out, request->query.data, request->query.len);
	buf_add_str(out, " HTTP/1.1\r\n");
	http1_write_field(out, "Host", server->authority);
	upstream_each_field(x, write_field, out);
	if (request->has_body)
		http1_write_framing(out, request->length);
	server->request.last = request->websocket || has_unexpected_body(x);
	if (server->request.last)
		buf_add_str(out, request->websocket ? HTTP1_UPGRADE : HTTP1_CLOSE);
	buf_add_str(out, "\r\n");
	count_sent(x, out, before);
	server->request.head_sent = true;
	expect_response(server);
}

static bool send_body(struct server *server)
{
	struct exchange *x = server->x;
	struct buf *out = &server->conn.out;
	bool chunked = x->request.length == LENGTH_UNKNOWN;
	size_t before = out->len;

	if (server->request.body_sent || connection_congested(&server->conn) ||
	    (x->upload.len == 0 && !x->upload_done))
		return false;
	if (chunked && x->upload.len > 0)
		http1_write_chunk(out, x->upload.data, x->upload.len);
	else
		buf_add(out, x->upload.data, x->upload.len);
	buf_truncate(&x->upload, 0);
	if (chunked && x->upload_done)
		http1_write_chunk(out, "", 0);
	server->request.body_sent = x->upload_done;
	if (out->len > before)
		count_sent(x, out, before);
	return true;
}

static void fail_with(struct server *server, const char *what, const char *why)
{
	AUTO_FREE char *text = xasprintf("%s: %s", what, why);

	exchange_fail(server->x, 502, text);
}

static void take_head(struct server *server)
{
	struct exchange *x = server->x;

	if (!http1_take_response(&server->reader, &x->response)) {
		fail_with(server, "the upstream's response is malformed", server->reader.why);
	} else if (x->response.status == 101 && !x->request.websocket) {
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
	origin_end(server->x);
}

static void take_stream_end(struct server *server)
{
	struct exchange *x = server->x;
	const struct connection *conn = &server->conn;

	if (!conn->error && (server->request.upgraded || http1_ends_with_stream(&server->reader))) {
		complete(server);
	} else if (server->reused && !server->reader.begun && is_repeatable(x)) {
		pool_return(server, false);
		x->origin_state = pool_take(x, POOL_NEW);
	} else if (tls_distrusted(conn->ssl)) {
		fail_with(server, "the upstream's certificate is not trusted (see network.ca)",
			  conn->error);
	} else {
		fail_with(server, "the upstream broke off",
			  conn->error ?: "it closed the connection");
	}
}

static bool parse(struct server *server)
{
	size_t len = cursor_left(&server->conn.in);
	enum http1_status status;

	if (server->request.upgraded) {
		if (len > 0)
			origin_data(server->x, (const char *)server->conn.in.at, len);
		return cursor_skip(&server->conn.in, len) && len > 0;
	}
	status = http1_read(&server->reader, &server->conn.in);
	if (status == HTTP1_HEAD)
		take_head(server);
	else if (status == HTTP1_END)
		complete(server);
	else if (status == HTTP1_ERROR)
		fail_with(server, "the upstream's response is malformed", server->reader.why);
	return status != HTTP1_MORE || len > 0;
}

static bool receive(struct server *server)
{
	struct connection *conn = &server->conn;

	if (connection_fill(conn))
		upstream_count_received(server->x, cursor_left(&conn->in));
	if (parse(server))
		return true;
	if (!conn->ended)
		return false;
	take_stream_end(server);
	return true;
}

static bool step(struct exchange *x)
{
	struct server *server = x->origin_state;
	bool progress;

	if (!server)
		server = x->origin_state = pool_take(x, is_repeatable(x) ? POOL_ANY : POOL_FRESH);
	if (!server->connected)
		return false;
	if (!server->request.head_sent)
		send_head(server);
	progress = send_body(server);
	if (!origin_congested(x) && receive(server))
		return true;
	return connection_flush(&server->conn) || progress;
}

static void release(struct exchange *x)
{
	struct server *server = x->origin_state;

	if (server)
		pool_return(server, server->request.complete && server->request.body_sent &&
					    !server->request.last && server->reader.keep_alive &&
					    !server->conn.ended && !server->conn.unwritable &&
					    cursor_left(&server->conn.in) == 0 &&
					    connection_unsent(&server->conn) == 0);
}

const struct exchange_origin http1_origin = { step, release, .remote = true };
