/* One request from the agent, between its stream and its exchange. */
#include <string.h>
#include <strings.h>

#include "base/alloc.h"
#include "gateway/http2/client.h"
#include "router/router.h"

static size_t stream_count;

static nghttp2_session *session_of(const struct client_stream *s)
{
	return s->client->session.ng;
}

static void wake(void *arg)
{
	struct client_stream *s = arg;

	if (s->state.ready)
		return;
	s->state.ready = true;
	TAILQ_INSERT_TAIL(&s->client->ready, s, ready_link);
	http2_client_wake(s->client);
}

static void on_inbox(struct inbox *inbox)
{
	wake(inbox);
}

static bool congested(void *arg)
{
	return evbuffer_get_length(((struct client_stream *)arg)->out) >= CONNECTION_BACKLOG;
}

/* It is sent after the step, which may yet show that it is all of the response. */
static void note_head(void *arg)
{
	struct client_stream *s = arg;

	s->state.head_due = s->state.responding = true;
	s->state.bodiless = !status_has_body(s->x->response.status) ||
			    strcmp(s->x->request.method ?: "", "HEAD") == 0;
}

static void add_data(const char *data, size_t len, void *arg)
{
	struct client_stream *s = arg;

	if (!s->state.bodiless && !s->in.closed && evbuffer_add(s->out, data, len) < 0)
		out_of_memory();
}

static void send_reset(struct client_stream *s, uint32_t code)
{
	nghttp2_submit_rst_stream(session_of(s), NGHTTP2_FLAG_NONE, s->state.id, code);
}

static ssize_t read_data(nghttp2_session *ng, int32_t id, uint8_t *into, size_t max,
			 uint32_t *flags, nghttp2_data_source *source, void *arg)
{
	struct client_stream *s = source->ptr;
	bool was_congested = congested(s);
	int len = evbuffer_remove(s->out, into, max);

	if (was_congested && !congested(s))
		wake(s);
	if (evbuffer_get_length(s->out) == 0 && s->state.outcome == EXCHANGE_COMPLETE) {
		session_end_body(ng, id, &s->trailers, flags);
		return len;
	}
	if (len > 0)
		return len;
	if (s->state.outcome == EXCHANGE_BROKEN)
		send_reset(s, s->state.reset_code);
	s->state.deferred = true;
	return NGHTTP2_ERR_DEFERRED;
}

static void send_head(struct client_stream *s)
{
	const struct response *response = &s->x->response;
	const nghttp2_data_provider body = { { .ptr = s }, read_data };
	struct block *block = session_block();
	bool is_all = s->state.outcome == EXCHANGE_COMPLETE && evbuffer_get_length(s->out) == 0 &&
		      response->trailers.n == 0;

	block_add_number(block, ":status", response->status);
	fields_add_all(&block->fields, &response->fields);
	if (response->length != LENGTH_UNKNOWN && response->status != 204)
		block_add_number(block, "content-length", response->length);
	if (nghttp2_submit_response(session_of(s), s->state.id, block_pairs(block), block->fields.n,
				    is_all ? NULL : &body) < 0)
		out_of_memory();
	s->state.head_due = false;
}

static void send_interim(struct client_stream *s, unsigned status, const struct fields *fields)
{
	struct block *block = session_block();

	block_add_number(block, ":status", status);
	fields_add_all(&block->fields, fields);
	if (nghttp2_submit_headers(session_of(s), NGHTTP2_FLAG_NONE, s->state.id, NULL,
				   block_pairs(block), block->fields.n, NULL) < 0)
		out_of_memory();
}

static void pass_interim(void *arg)
{
	struct client_stream *s = arg;
	const struct response *response = &s->x->response;

	if (s->in.closed || (s->state.continued && response->status == 100) ||
	    nghttp2_session_get_outbound_queue_size(session_of(s)) >= HTTP2_INTERIM_QUEUED_MAX)
		return;
	send_interim(s, response->status, &response->fields);
	http2_client_wake(s->client);
}

static bool is_observed(const struct client_stream *s)
{
	return record_mode.mode &&
	       exchange_judge_connection(&s->x->target).service == &unnamed_service;
}

/* A recorded server says for itself whether the client is to go on, and how long it will wait. */
static bool is_left_to_server(const struct client_stream *s)
{
	return record_mode.mode == RECORDING_RECORD && s->in.head.observed &&
	       s->x->policy->monitor.approve != APPROVE_YES;
}

static void begin(struct client_stream *s)
{
	struct request *request = &s->x->request;
	const char *expect = fields_get(&s->in.head.fields, "expect"), *why;
	bool expects_continue = expect && strcasecmp(expect, "100-continue") == 0;
	unsigned refusal;

	s->in.head.observed = is_observed(s); /* the policy may have changed within the head */
	refusal = head_take_request(&s->in.head, request, &why);
	s->state.begun = true;
	if (refusal) {
		exchange_reject(s->x, refusal, why);
		return;
	}
	s->state.expects_continue = expects_continue && !s->in.ended;
	request->has_body = request->length != LENGTH_UNKNOWN || !s->in.ended ||
			    evbuffer_get_length(s->in.body) > 0 || s->in.trailers.fields.n > 0;
	if (!request->has_body)
		request->length = 0;
	exchange_begin(s->x);
}

static bool step_upload(struct client_stream *s)
{
	if (!exchange_wants_upload(s->x))
		return false;
	if (s->state.expects_continue && !s->state.responding && !is_left_to_server(s)) {
		send_interim(s, 100, &(struct fields){ 0 });
		s->state.continued = true;
	}
	s->state.expects_continue = false;
	if (session_pass_body(&s->client->session, s->state.id, &s->in, exchange_upload, s->x)) {
		evtimer_del(s->stall);
		return true;
	}
	if (!s->in.ended)
		return false;
	if (s->in.trailers.too_large)
		exchange_reject(s->x, 431, "the trailers have more than 64 KiB or 256 fields");
	else
		exchange_end_upload(s->x, head_trailers(&s->in.trailers));
	return true;
}

static void on_stall(int fd, short what, void *arg)
{
	struct client_stream *s = arg;

	if (s->state.outcome == EXCHANGE_RUNNING) {
		exchange_reject(s->x, 408, "the request's body stalled for 60 seconds");
	} else if (nghttp2_session_get_stream_local_close(session_of(s), s->state.id) == 0) {
		router_timer_set(s->stall, CLIENT_CLOSE_MS);
	} else {
		send_reset(s, NGHTTP2_NO_ERROR);
		http2_client_wake(s->client);
	}
}

/* A gRPC client may rightly have nothing to say for hours. */
static void watch_for_stall(struct client_stream *s)
{
	if (s->state.responding || !exchange_wants_upload(s->x) ||
	    fields_are_grpc(&s->x->request.fields) || is_left_to_server(s))
		evtimer_del(s->stall);
	else if (!evtimer_pending(s->stall, NULL))
		router_timer_set(s->stall, CLIENT_BODY_MS);
}

static void finish_exchange(struct client_stream *s)
{
	const struct response *response = &s->x->response;

	fields_add_all(&s->trailers, &response->trailers);
	s->state.reset_code = response->is_reset ? response->reset_code : NGHTTP2_INTERNAL_ERROR;
	if (!s->state.responding && !s->in.closed)
		send_reset(s, s->state.reset_code);
	exchange_finish(s->x, NULL);
}

static void run_exchange(struct client_stream *s)
{
	while (exchange_outcome(s->x) == EXCHANGE_RUNNING &&
	       (step_upload(s) || exchange_step(s->x)))
		;
	s->state.outcome = exchange_outcome(s->x);
	watch_for_stall(s);
	if (s->state.head_due && !s->in.closed)
		send_head(s);
	if (s->state.outcome != EXCHANGE_RUNNING)
		finish_exchange(s);
	if (s->state.deferred && !s->in.closed &&
	    (s->state.outcome != EXCHANGE_RUNNING || evbuffer_get_length(s->out) > 0)) {
		s->state.deferred = false;
		nghttp2_session_resume_data(session_of(s), s->state.id);
	}
}

/* Some clients lose a response if the rest of their request is refused, so that is done late. */
static void discard_upload(struct client_stream *s)
{
	size_t len = evbuffer_get_length(s->in.body);

	evbuffer_drain(s->in.body, len);
	nghttp2_session_consume_stream(session_of(s), s->state.id, len);
	router_timer_set(s->stall, CLIENT_CLOSE_MS);
}

bool client_stream_is_running(const struct client_stream *s)
{
	return s->state.begun && s->state.outcome == EXCHANGE_RUNNING;
}

static void leave_queue(struct client_stream *s)
{
	if (s->state.ready)
		TAILQ_REMOVE(&s->client->ready, s, ready_link);
	s->state.ready = false;
}

void client_stream_step(struct client_stream *s)
{
	leave_queue(s);
	if (s->in.closed) {
		evbuffer_drain(s->out, evbuffer_get_length(s->out));
		if (s->in.flaw && s->state.outcome == EXCHANGE_RUNNING && !s->state.responding)
			exchange_reject(s->x, 400, s->in.flaw);
		if (exchange_outlives(s->x))
			run_exchange(s);
		if (!exchange_outlives(s->x))
			client_stream_free(s, FLOW_AGENT_LEFT);
		return;
	}
	if (!s->state.begun && s->in.has_head)
		begin(s);
	if (client_stream_is_running(s))
		run_exchange(s);
	if (s->state.outcome != EXCHANGE_RUNNING && !s->in.ended)
		discard_upload(s);
}

struct client_stream *client_stream_new(struct http2_client *c, int32_t id)
{
	static const struct exchange_downstream downstream = { note_head, add_data, congested, wake,
							       pass_interim };
	struct client_stream *s;

	if (stream_count == HTTP2_RUN_STREAMS_MAX)
		return NULL;
	stream_count++;
	s = xmalloc(sizeof(*s));
	*s = (struct client_stream){
		.client = c,
		.x = exchange_new(c->flow, &downstream, s),
		.out = allocated(evbuffer_new()),
		.stall = router_timer(on_stall, s),
		.state.id = id,
	};
	inbox_init(&s->in, on_inbox);
	s->in.head.observed = s->in.trailers.observed = is_observed(s);
	s->x->request.tls = c->session.conn->ssl;
	TAILQ_INSERT_TAIL(&c->streams, s, link);
	return s;
}

void client_stream_free(struct client_stream *s, const char *why)
{
	exchange_finish(s->x, why);
	exchange_free(s->x);
	leave_queue(s);
	TAILQ_REMOVE(&s->client->streams, s, link);
	inbox_free(&s->in);
	evbuffer_free(s->out);
	fields_free(&s->trailers);
	event_free(s->stall);
	stream_count--;
	free(s);
}
