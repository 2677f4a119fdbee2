/* Sends a request to its upstream server on a stream of HTTP/2, and reads the response. */
#include <string.h>

#include "base/alloc.h"
#include "gateway/http2/pool.h"

static size_t wide_count;

static nghttp2_session *session_of(const struct upstream_stream *s)
{
	return s->server->session.ng;
}

static void on_inbox(struct inbox *inbox)
{
	exchange_wake(((struct upstream_stream *)inbox)->x);
}

static void on_interim(struct inbox *inbox)
{
	struct exchange *x = ((struct upstream_stream *)inbox)->x;

	if (origin_congested(x))
		return;
	head_take_response(&inbox->head, &x->response);
	origin_interim(x);
}

/* Counts the fields against limits.upload, and returns whether they may all go. */
static bool count_fields(struct exchange *x, const struct fields *fields)
{
	return fields->n == 0 || upstream_count_sent(x, fields->text.len) == fields->text.len;
}

static void drop_taken(struct upstream_stream *s)
{
	s->body_dropped = true;
	s->taken = 0;
	buf_truncate(&s->x->upload, 0);
	exchange_wake(s->x);
}

static ssize_t read_data(nghttp2_session *ng, int32_t id, uint8_t *into, size_t max,
			 uint32_t *flags, nghttp2_data_source *source, void *arg)
{
	struct upstream_stream *s = nghttp2_session_get_stream_user_data(ng, id);
	struct exchange *x;
	size_t len;

	if (!s)
		return NGHTTP2_ERR_DEFERRED; /* its reset is on the way */
	x = s->x;
	len = upstream_count_sent(x, MIN(max, x->upload.len - s->taken));
	memcpy(into, buf_str(&x->upload) + s->taken, len);
	s->taken += len;
	if (s->taken == x->upload.len && x->upload_done && count_fields(x, &x->request.trailers)) {
		session_end_body(ng, id, &x->request.trailers, flags);
		return (ssize_t)len;
	}
	if (s->taken == x->upload.len && s->taken >= EXCHANGE_UPLOAD_BACKLOG)
		drop_taken(s);
	s->deferred = len == 0;
	return len > 0 ? (ssize_t)len : NGHTTP2_ERR_DEFERRED;
}

static void add_field(void *fields, const char *name, const char *value)
{
	fields_add(fields, name, value);
}

static void add_head(struct block *block, struct exchange *x, const struct site *site)
{
	static struct buf target;
	struct fields *fields = &block->fields;
	bool is_tunnel = strcmp(x->request.method, "CONNECT") == 0;

	buf_truncate(&target, 0);
	upstream_add_target(x, &target);
	fields_add(fields, ":method", x->request.method);
	if (!is_tunnel)
		fields_add(fields, ":scheme", site->to.tls ? "https" : "http");
	fields_add(fields, ":authority", upstream_host(x, site->authority));
	if (!is_tunnel)
		fields_add(fields, ":path", buf_str(&target));
	upstream_each_field(x, add_field, fields);
	if (x->request.accepts_trailers)
		fields_add(fields, "te", "trailers");
	if (x->request.has_body && x->request.length != LENGTH_UNKNOWN)
		block_add_number(block, "content-length", x->request.length);
}

static bool send_head(struct upstream_stream *s)
{
	const nghttp2_data_provider body = { .read_callback = read_data };
	struct block *block = session_block();
	struct exchange *x = s->x;

	add_head(block, x, s->server->link->site);
	if (!count_fields(x, &block->fields))
		return false;
	s->id = nghttp2_submit_request(session_of(s), NULL, block_pairs(block), block->fields.n,
				       x->request.length == 0 ? NULL : &body, s);
	if (s->id < 0) {
		upstream_fail(x, "cannot send the request", nghttp2_strerror(s->id));
		s->id = 0;
	}
	http2_server_wake(s->server);
	return true;
}

static void resume_body(struct upstream_stream *s)
{
	if (!s->deferred || s->in.closed || (s->taken == s->x->upload.len && !s->x->upload_done))
		return;
	s->deferred = false;
	nghttp2_session_resume_data(session_of(s), s->id);
	http2_server_wake(s->server);
}

static void take_head(struct upstream_stream *s)
{
	struct exchange *x = s->x;

	s->responding = true;
	upstream_count_received(x, s->in.head.size);
	if (s->in.head.too_large) {
		upstream_fail(x, "the upstream's response is malformed", "its head is too large");
		return;
	}
	head_take_response(&s->in.head, &x->response);
	if (x->upload_done && s->taken == x->upload.len)
		drop_taken(s);
	origin_head(x);
}

static bool take_body(struct upstream_stream *s)
{
	size_t len = session_pass_body(&s->server->session, s->id, &s->in, origin_data, s->x);

	if (len == 0)
		return false;
	upstream_count_received(s->x, len);
	s->received += len;
	if (s->in.ended || s->in.closed)
		return true;
	if (!s->wide && s->received >= HTTP2_WINDOW / 2 && wide_count < HTTP2_WIDE_STREAMS_MAX) {
		s->wide = true;
		wide_count++;
		nghttp2_session_set_local_window_size(session_of(s), NGHTTP2_FLAG_NONE, s->id,
						      HTTP2_WIDE_WINDOW);
	}
	http2_server_wake(s->server);
	return true;
}

static void take_end(struct upstream_stream *s)
{
	if (s->in.trailers.too_large) {
		upstream_fail(s->x, "the upstream's response is malformed",
			      "its trailers are too large");
		return;
	}
	fields_add_all(&s->x->response.trailers, head_trailers(&s->in.trailers));
	origin_end(s->x);
}

/* Whether the server has said, or it is plain, that it did nothing with the request. */
static bool was_declined(const struct upstream_stream *s)
{
	return s->id == 0 || (s->in.closed && (s->in.close_code == NGHTTP2_REFUSED_STREAM ||
					       s->in.close_code == NGHTTP2_HTTP_1_1_REQUIRED));
}

/* A refusal may be the gateway's doing, since it shares connections out in its own way. */
static bool passes_reset(const struct upstream_stream *s)
{
	return exchange_is_observed(s->x) && s->x->request.http2 && s->in.closed && !s->in.flaw &&
	       s->in.close_code != NGHTTP2_REFUSED_STREAM;
}

static void take_break(struct upstream_stream *s)
{
	struct exchange *x = s->x;
	const char *why = s->in.flaw   ? s->in.flaw :
			  s->in.closed ? nghttp2_http2_strerror(s->in.close_code) :
					 s->server->lost;
	bool harmless = was_declined(s) || (!s->in.closed && s->reused &&
					    !upstream_is_retrying(x) && upstream_is_repeatable(x));

	if (s->in.closed && s->in.close_code == NGHTTP2_HTTP_1_1_REQUIRED)
		s->server->link->site->lacks = VERSION_HTTP2;
	if (passes_reset(s)) {
		x->response.is_reset = true;
		x->response.reset_code = s->in.close_code;
		exchange_break_off(x, why);
	} else if (s->responding || s->body_dropped || !harmless || !upstream_try_again(x)) {
		upstream_fail(x, "the upstream broke off", why);
	}
}

static bool receive(struct upstream_stream *s)
{
	if (s->in.has_head && !s->responding)
		take_head(s);
	else if (take_body(s))
		return true;
	else if (s->in.ended)
		take_end(s);
	else if (s->in.closed || s->server->lost)
		take_break(s);
	else
		return false;
	return true;
}

static bool step(struct exchange *x)
{
	struct upstream_stream *s = x->origin_state;

	if (s->id == 0 && !s->server->lost)
		return http2_server_is_ready(s->server) && send_head(s);
	resume_body(s);
	return !origin_congested(x) && receive(s);
}

static void release(struct exchange *x)
{
	struct upstream_stream *s = x->origin_state;

	if (s->id > 0 && !s->in.closed) {
		nghttp2_session_set_stream_user_data(session_of(s), s->id, NULL);
		nghttp2_submit_rst_stream(session_of(s), NGHTTP2_FLAG_NONE, s->id, NGHTTP2_CANCEL);
		http2_server_wake(s->server);
	}
	wide_count -= s->wide;
	http2_server_remove(s);
	inbox_free(&s->in);
	free(s);
}

void upstream_stream_start(struct http2_server *server, struct exchange *x)
{
	static const struct exchange_origin origin = { step, release, .remote = true };
	struct upstream_stream *s = xmalloc(sizeof(*s));

	*s = (struct upstream_stream){ .x = x };
	inbox_init(&s->in, on_inbox);
	s->in.head.observed = s->in.trailers.observed = exchange_is_observed(x);
	s->in.interim = exchange_is_observed(x) ? on_interim : NULL;
	http2_server_add(server, s);
	x->origin = &origin;
	x->origin_state = s;
	upstream_note_address(x, &server->link->address);
}
