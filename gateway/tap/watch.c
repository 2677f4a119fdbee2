/* Reads a tap's bytes as requests and responses, and takes each pair through an exchange. */
#include <string.h>

#include "gateway/tap/private.h"

/* Of "HTTP/1.1 408", which many servers say as they close an idle connection. */
#define IDLE_STATUS " 408"
#define IDLE_STATUS_AT 8

/* The request is judged and in the record, so its bytes may go. */
static bool release_request(struct exchange *x)
{
	struct tap *t = x->origin_state;
	bool progress = !t->released;

	t->released = true;
	buf_truncate(&x->upload, 0);
	return progress;
}

/* The server's own response has passed already, so this writes only the gateway's answers. */
static void send_head(void *arg)
{
	struct tap *t = arg;
	const struct response *response = &t->x->response;
	struct buf *out = &t->agent->out;

	if (response->wire)
		return;
	t->mode = TAP_ANSWERING;
	http1_write_status(out, response->status);
	http1_write_fields(out, &response->fields);
	http1_write_framing(out, response->length);
	buf_add_str(out, HTTP1_CLOSE "\r\n");
}

static void send_data(const char *data, size_t len, void *arg)
{
	struct tap *t = arg;

	if (t->mode == TAP_ANSWERING && strcmp(t->x->request.method, "HEAD") != 0)
		buf_add(&t->agent->out, data, len);
}

static bool congested(void *arg)
{
	return false; /* tap.c reads no more from the server than the agent takes */
}

static void on_request_body(const char *data, size_t len, void *arg)
{
	struct tap *t = arg;

	if (t->exchanging)
		exchange_upload(t->x, data, len);
}

static void on_response_body(const char *data, size_t len, void *arg)
{
	origin_data(((struct tap *)arg)->x, data, len);
}

static void expect_response(struct tap *t)
{
	bool to_head = strcmp(t->x->request.method, "HEAD") == 0;

	if (t->wire.heads.len > HTTP1_HEAD_MAX) /* there is no limit to interim responses */
		buf_truncate(&t->wire.heads, 0);
	http1_expect(&t->responses, to_head ? HTTP1_RESPONSE_TO_HEAD : HTTP1_RESPONSE);
}

static void begin(struct tap *t)
{
	static const struct exchange_origin origin = { release_request, .remote = true };

	t->exchanging = t->in_body = true;
	t->responding = t->wire.reset = false;
	buf_truncate(&t->wire.heads, 0);
	expect_response(t);
	t->x->response.wire = &t->wire;
	exchange_begin(t->x);
	t->x->origin = &origin;
	t->x->origin_state = t;
	/* A change of policy cuts such a flow. Its bytes must never stand for a judged request. */
	if (t->x->service && !exchange_is_observed(t->x))
		exchange_fail(t->x, 502, "the policy has changed; connect again");
}

static void finish(struct tap *t, const char *why)
{
	exchange_finish(t->x, why);
	t->exchanging = false;
}

static void give_up(struct tap *t)
{
	t->x->response.wire = NULL;
	finish(t, "it was not HTTP that can be recorded");
	tap_stop_watching(t);
}

bool watch_exchange(struct tap *t)
{
	bool progress = false;

	while (t->exchanging && exchange_step(t->x))
		progress = true;
	if (!t->exchanging || exchange_outcome(t->x) == EXCHANGE_RUNNING)
		return progress;
	finish(t, NULL);
	return true;
}

bool watch_request(struct tap *t)
{
	struct cursor *in = &t->agent->in, rest = *in;
	enum http1_status status;

	/* A request that is sent ahead waits for its turn. */
	if (t->in_body ? !t->released : t->exchanging || cursor_left(in) == 0)
		return false;
	t->released = t->in_body;
	status = http1_read(&t->requests, &rest);
	if (status == HTTP1_MORE && cursor_left(in) == 0)
		return false;
	if (status == HTTP1_ERROR ||
	    (status == HTTP1_HEAD && !http1_take_request(&t->requests, &t->x->request))) {
		give_up(t);
		return true;
	}
	buf_add(&t->held, in->at, cursor_left(in) - cursor_left(&rest));
	*in = rest;
	if (status == HTTP1_HEAD) {
		begin(t);
	} else if (status == HTTP1_END) {
		if (t->exchanging)
			exchange_end_upload(t->x, &t->requests.trailers);
		t->in_body = false;
		http1_expect(&t->requests, HTTP1_REQUEST);
	}
	return true;
}

static void take_head(struct tap *t)
{
	struct response *response = &t->x->response;

	if (!http1_take_response(&t->responses, response)) {
		give_up(t);
	} else if (response->status < 200 && response->status != STATUS_WEBSOCKET) {
		expect_response(t);
	} else {
		t->responding = true;
		t->wire.chunked = t->responses.parser.flags & F_CHUNKED;
		t->wire.last = !t->responses.keep_alive;
		origin_head(t->x);
	}
	if (t->exchanging && response->status == STATUS_WEBSOCKET) {
		finish(t, NULL);
		t->mode = TAP_PASSING; /* the recorder has listed it */
	}
}

static void complete(struct tap *t)
{
	fields_add_all(&t->x->response.trailers, &t->responses.trailers);
	origin_end(t->x);
	watch_exchange(t);
}

static void take_unbidden(struct tap *t, struct cursor in)
{
	if (!t->exchanging && t->held.len == 0 && cursor_skip(&in, IDLE_STATUS_AT) &&
	    cursor_left(&in) >= strlen(IDLE_STATUS) &&
	    memcmp(in.at, IDLE_STATUS, strlen(IDLE_STATUS)) == 0)
		t->mode = TAP_PASSING;
	else
		give_up(t);
}

void watch_response(struct tap *t, struct cursor *in)
{
	enum http1_status status = HTTP1_HEAD;

	if (!t->exchanging)
		take_unbidden(t, *in);
	while (t->exchanging && status == HTTP1_HEAD) {
		const struct cursor before = *in;

		status = http1_read(&t->responses, in);
		if (!t->responding)
			buf_add(&t->wire.heads, before.at, cursor_left(&before) - cursor_left(in));
		if (status == HTTP1_HEAD)
			take_head(t);
		else if (status == HTTP1_END)
			complete(t);
		else if (status == HTTP1_ERROR)
			give_up(t);
	}
}

void watch_server_end(struct tap *t, const char *error)
{
	if (!error && t->responding && http1_ends_with_stream(&t->responses)) {
		complete(t);
	} else if (t->agent->ended && !t->responding) {
		finish(t, FLOW_AGENT_LEFT);
	} else {
		t->wire.reset = error;
		exchange_break_off(t->x, "the upstream broke off");
		finish(t, NULL);
	}
}

void watch_start(struct tap *t)
{
	static const struct exchange_downstream downstream = { send_head, send_data, congested,
							       tap_wake, NULL };

	t->x = exchange_new(t->flow, &downstream, t);
	t->x->request.tls = t->agent->ssl;
	t->requests = (struct http1_reader){ .body = on_request_body, .arg = t };
	t->responses = (struct http1_reader){ .body = on_response_body, .arg = t };
	http1_expect(&t->requests, HTTP1_REQUEST);
}

void watch_free(struct tap *t, const char *why)
{
	finish(t, why ?: FLOW_CLOSED);
	exchange_free(t->x);
	http1_reader_free(&t->requests);
	http1_reader_free(&t->responses);
	buf_free(&t->wire.heads);
}
