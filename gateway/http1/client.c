#include "gateway/http1/client.h"

#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "gateway/exchange/downstream.h"
#include "gateway/http1/http1.h"
#include "router/router.h"

enum state {
	CLIENT_HEAD,	  /* between requests, or within a head */
	CLIENT_EXCHANGE,  /* a later request waits in the connection meanwhile */
	CLIENT_CLOSING,	  /* sending the rest of the last response */
	CLIENT_LINGERING, /* dropping what still comes: a reset could overtake that response */
	CLIENT_BREAKING,  /* sending what there is of a response, before a reset */
	CLIENT_DONE,
};

/* What the client is being waited for, and for how long. */
enum wait { WAIT_FOREVER, WAIT_HEAD, WAIT_BODY, WAIT_CLOSE, WAIT_HALF_CLOSED, WAIT_WIND_DOWN };
static const unsigned timeout_ms[] = {
	[WAIT_HEAD] = CLIENT_HEAD_MS,
	[WAIT_BODY] = CLIENT_BODY_MS,
	[WAIT_CLOSE] = CLIENT_CLOSE_MS,
	/* Only a write tells a client that has left from one that has merely finished sending. */
	[WAIT_HALF_CLOSED] = 2000,
	[WAIT_WIND_DOWN] = CLIENT_WIND_DOWN_MS,
};

struct http1_client {
	struct flow *flow;
	enum state state;
	struct connection *conn;
	struct http1_reader reader;
	struct exchange *x;

	struct event *wake_event, *deadline;
	enum wait wait;
	bool pumping, woken, winding_down;
	bool clean;	   /* it ends without a reset */
	const char *error; /* static text, for the `close` event */

	struct client_request {
		bool request_read, continued, responding, bodiless, chunked, upgraded, last,
			rejected;
	} request;
};

static void wake(void *arg)
{
	struct http1_client *c = arg;

	c->woken = true;
	if (!c->pumping)
		event_active(c->wake_event, EV_TIMEOUT, 0);
}

static bool congested(void *arg)
{
	return connection_congested(((struct http1_client *)arg)->conn);
}

/* In a replay. The client may have been told to continue already. */
static void send_as_recorded(struct http1_client *c, const struct wire *wire)
{
	const char *heads = buf_str(&wire->heads), *rest = strstr(heads, "\r\n\r\n");

	if (c->request.continued && c->reader.expects_continue && rest &&
	    text_after(heads, "HTTP/1.1 100 "))
		heads = rest + 4;
	buf_add_str(&c->conn->out, heads);
	c->request.chunked = wire->chunked && !c->request.bodiless;
	c->request.last = wire->last || !c->request.request_read || !c->reader.keep_alive;
}

static void send_head(void *arg)
{
	struct http1_client *c = arg;
	const struct response *response = &c->x->response;
	struct client_request *request = &c->request;
	struct buf *out = &c->conn->out;
	bool counted = response->length != LENGTH_UNKNOWN;

	request->responding = true;
	request->upgraded = response->status == 101;
	request->bodiless = !request->upgraded && (!status_has_body(response->status) ||
						   strcmp(c->x->request.method ?: "", "HEAD") == 0);
	if (response->wire) {
		send_as_recorded(c, response->wire);
		return;
	}
	request->chunked =
		!counted && !request->bodiless && !request->upgraded && !c->reader.old_version;
	request->last |= !request->request_read || !c->reader.keep_alive || request->upgraded ||
			 (c->reader.old_version && !counted);

	http1_write_status(out, response->status);
	http1_write_fields(out, &response->fields);
	if (request->chunked || (counted && !request->upgraded && response->status != 204))
		http1_write_framing(out, response->length);
	if (request->upgraded)
		http1_write_upgrade(out, &c->x->request);
	else if (request->last)
		buf_add_str(out, HTTP1_CLOSE);
	else if (c->reader.old_version)
		http1_write_field(out, "Connection", "keep-alive");
	buf_add_str(out, "\r\n");
}

static void send_data(const char *data, size_t len, void *arg)
{
	struct http1_client *c = arg;

	if (c->request.chunked)
		http1_write_chunk(&c->conn->out, data, len);
	else if (!c->request.bodiless)
		buf_add(&c->conn->out, data, len);
}

static void on_body(const char *data, size_t len, void *arg)
{
	exchange_upload(((struct http1_client *)arg)->x, data, len);
}

static bool end(struct http1_client *c, bool clean, const char *error)
{
	c->state = CLIENT_DONE;
	c->clean = clean;
	c->error = error;
	return true;
}

static void await_request(struct http1_client *c)
{
	c->state = CLIENT_HEAD;
	c->request = (struct client_request){ 0 };
	http1_expect(&c->reader, HTTP1_REQUEST);
}

/* Nothing more is read from this client. */
static void reject(struct http1_client *c, unsigned status, const char *why)
{
	c->state = CLIENT_EXCHANGE;
	c->request.last = c->request.rejected = true;
	exchange_reject(c->x, status, why);
}

static void read_body(struct http1_client *c)
{
	enum http1_status status = http1_read(&c->reader, &c->conn->in);

	if (status == HTTP1_END) {
		c->request.request_read = true;
		exchange_end_upload(c->x, &c->reader.trailers);
	} else if (status == HTTP1_ERROR) {
		reject(c, c->reader.status, c->reader.why);
	}
}

static bool step_head(struct http1_client *c)
{
	enum http1_status status;

	if (cursor_left(&c->conn->in) == 0) {
		if (!c->conn->ended)
			return false;
		if (c->reader.begun && !c->conn->error)
			reject(c, 400, "the request's head is cut short");
		else
			c->state = CLIENT_CLOSING;
		if (connection_in_handshake(c->conn))
			c->error = c->conn->error;
		return true;
	}
	if (connection_congested(c->conn))
		return false;
	status = http1_read(&c->reader, &c->conn->in);
	if (status == HTTP1_MORE)
		return true;
	c->wait = WAIT_FOREVER;
	if (status == HTTP1_ERROR || !http1_take_request(&c->reader, &c->x->request)) {
		reject(c, c->reader.status, c->reader.why);
		return true;
	}
	c->state = CLIENT_EXCHANGE;
	exchange_begin(c->x);
	c->request.last = c->x->request.oddity && !exchange_is_observed(c->x);
	if (c->x->request.length == 0)
		read_body(c);
	return true;
}

static bool step_upload(struct http1_client *c)
{
	size_t len = cursor_left(&c->conn->in);

	if (!exchange_wants_upload(c->x))
		return false;
	if (c->reader.expects_continue && !c->request.continued && !c->request.responding)
		buf_add_str(&c->conn->out, "HTTP/1.1 100 Continue\r\n\r\n");
	c->request.continued = true;
	if (len == 0) {
		if (!c->conn->ended || c->request.upgraded)
			return false;
		exchange_fail(c->x, 400, "the request's body is cut short");
	} else if (c->request.upgraded) {
		exchange_upload(c->x, (const char *)c->conn->in.at, len);
		(void)!cursor_skip(&c->conn->in, len);
	} else {
		read_body(c);
	}
	return true;
}

static bool step_exchange(struct http1_client *c)
{
	enum exchange_outcome outcome = exchange_outcome(c->x);
	bool resets;

	if (outcome == EXCHANGE_RUNNING) {
		if ((c->conn->error || c->conn->unwritable) && !exchange_outlives(c->x) &&
		    !c->request.rejected)
			return end(c, false, FLOW_AGENT_LEFT);
		return step_upload(c) || exchange_step(c->x);
	}
	if (outcome == EXCHANGE_COMPLETE && c->request.chunked)
		http1_write_last_chunk(&c->conn->out, &c->x->response.trailers);
	resets = !c->x->response.wire || c->x->response.wire->reset;
	exchange_finish(c->x, NULL);
	if (outcome == EXCHANGE_BROKEN)
		c->state = resets ? CLIENT_BREAKING : CLIENT_CLOSING;
	else if (c->request.last || c->conn->unwritable)
		c->state = CLIENT_CLOSING;
	else
		await_request(c);
	return true;
}

static bool step_ending(struct http1_client *c)
{
	size_t len = cursor_left(&c->conn->in);

	/* A client may not read until it has written all of its body. */
	if (len > 0)
		return cursor_skip(&c->conn->in, len);
	if (connection_unsent(c->conn) > 0)
		return false;
	if (c->state == CLIENT_BREAKING)
		return end(c, false, "the response broke off");
	if (c->state == CLIENT_CLOSING)
		connection_shut_down(c->conn);
	c->state = CLIENT_LINGERING;
	return c->conn->ended && end(c, true, c->error);
}

static bool step(struct http1_client *c)
{
	bool filled;

	if (c->state == CLIENT_DONE)
		return false;
	filled = connection_fill(c->conn);
	if (c->state == CLIENT_HEAD)
		return step_head(c) || filled;
	return (c->state == CLIENT_EXCHANGE ? step_exchange(c) : step_ending(c)) || filled;
}

static enum wait current_wait(const struct http1_client *c)
{
	bool exchanging = c->state == CLIENT_EXCHANGE;

	if (exchanging && exchange_outlives(c->x))
		return WAIT_FOREVER;
	if (c->winding_down)
		return WAIT_WIND_DOWN;
	if (c->state == CLIENT_LINGERING)
		return WAIT_CLOSE;
	if (connection_unsent(c->conn) > 0)
		return WAIT_FOREVER;
	if (c->state == CLIENT_HEAD && c->reader.begun)
		return WAIT_HEAD;
	if (exchanging && c->conn->ended)
		return WAIT_HALF_CLOSED;
	if (exchanging && !c->request.responding && exchange_wants_upload(c->x))
		return WAIT_BODY;
	return WAIT_FOREVER;
}

/* Progress renews any deadline but that for a head, which a trickle could keep open for ever. */
static void set_deadline(struct http1_client *c, bool progress)
{
	enum wait wait = current_wait(c);

	if (wait == WAIT_FOREVER)
		evtimer_del(c->deadline);
	else if (wait != c->wait || (progress && wait != WAIT_HEAD))
		router_timer_set(c->deadline, timeout_ms[wait]);
	c->wait = wait;
}

/* All that can be done is done before anything is sent, so that a response leaves in one piece. */
static void on_wake(int fd, short what, void *arg)
{
	struct http1_client *c = arg;
	bool progress = false;

	c->pumping = true;
	do {
		c->woken = false;
		while (step(c))
			progress = true;
	} while (c->state != CLIENT_DONE && (connection_flush(c->conn) || c->woken));
	c->pumping = false;
	if (c->state == CLIENT_DONE)
		flow_cut(c->flow, c->error);
	else
		set_deadline(c, progress);
}

static void on_deadline(int fd, short what, void *arg)
{
	struct http1_client *c = arg;

	if (c->wait == WAIT_BODY)
		reject(c, 408, "the request's body stalled for 60 seconds");
	else if (c->wait == WAIT_HEAD)
		reject(c, 408, "the request's head took more than 10 seconds");
	else if (c->state == CLIENT_EXCHANGE)
		end(c, c->x->response.wire, FLOW_AGENT_LEFT); /* as its server did */
	else
		end(c, c->state != CLIENT_BREAKING, c->error);
	wake(c);
}

struct http1_client *http1_client_start(struct connection *conn, struct flow *flow)
{
	static const struct exchange_downstream downstream = { send_head, send_data, congested,
							       wake, NULL };
	struct http1_client *c = xmalloc(sizeof(*c));

	*c = (struct http1_client){
		.flow = flow,
		.conn = conn,
		.reader = { .body = on_body, .arg = c },
		.x = exchange_new(flow, &downstream, c),
		.wake_event = router_timer(on_wake, c),
		.deadline = router_timer(on_deadline, c),
	};
	c->x->request.tls = conn->ssl;
	connection_hand_over(conn, wake, c);
	await_request(c);
	wake(c);
	return c;
}

void http1_client_wind_down(struct http1_client *c)
{
	c->winding_down = true;
	wake(c);
}

bool http1_client_free(struct http1_client *c, const char *why)
{
	bool clean = c->clean;

	exchange_finish(c->x, why ?: FLOW_CLOSED);
	exchange_free(c->x);
	http1_reader_free(&c->reader);
	event_free(c->wake_event);
	event_free(c->deadline);
	free(c);
	return clean;
}
