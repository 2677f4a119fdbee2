/* A connection from the agent that speaks HTTP/2. */
#include "gateway/http2/client.h"

#include "base/alloc.h"
#include "gateway/http2/http2.h"
#include "router/router.h"

void http2_client_wake(struct http2_client *c)
{
	if (!c->pumping)
		event_active(c->wake_event, EV_TIMEOUT, 0);
}

static void on_connection(void *arg)
{
	http2_client_wake(arg);
}

static void record_denial(const struct http2_client *c, const char *reason)
{
	const struct verdict verdict = router_refusal(reason);
	char target[AUDIT_TARGET_MAX];

	denial_record(audit_decision("connect", audit_target(&c->flow->target, target), &verdict));
}

static struct inbox *accept_stream(struct session *session, int32_t id)
{
	struct http2_client *c = (struct http2_client *)session;
	struct client_stream *s = client_stream_new(c, id);

	if (!s)
		record_denial(c, REASON_OVERLOAD);
	return s ? &s->in : NULL;
}

/* After this, only the exchanges that outlive their client go on. */
static void close_streams(struct http2_client *c)
{
	struct client_stream *s;

	c->left = true;
	TAILQ_FOREACH(s, &c->streams, link) {
		s->in.closed = true;
		s->in.wake(&s->in);
		c->abandoned |= client_stream_is_running(s);
	}
}

static bool step_streams(struct http2_client *c)
{
	bool progress = !TAILQ_EMPTY(&c->ready);

	while (!TAILQ_EMPTY(&c->ready))
		client_stream_step(TAILQ_FIRST(&c->ready));
	return progress;
}

static bool step_open(struct http2_client *c)
{
	struct session *session = &c->session;
	bool progress = session_receive(session);

	progress |= step_streams(c);
	progress |= session_send(session);
	if (!session_is_over(session) && !session->conn->unwritable)
		return progress;
	if (session->error)
		record_denial(c, REASON_MALFORMED);
	close_streams(c);
	return true;
}

/* What still comes is dropped: a reset could overtake the frame that says why this is the end. */
static bool step_closing(struct http2_client *c)
{
	struct connection *conn = c->session.conn;
	bool progress = step_streams(c);

	progress |= connection_fill(conn);
	(void)!cursor_skip(&conn->in, cursor_left(&conn->in));
	if (!c->shut_down && connection_unsent(conn) == 0) {
		connection_shut_down(conn);
		c->shut_down = true;
	}
	return progress;
}

static bool has_outliving_exchange(const struct http2_client *c)
{
	const struct client_stream *s;

	TAILQ_FOREACH(s, &c->streams, link)
		if (exchange_outlives(s->x))
			return true;
	return false;
}

static enum wait current_wait(const struct http2_client *c)
{
	if ((c->winding_down || c->left) && has_outliving_exchange(c))
		return WAIT_FOREVER;
	if (c->winding_down)
		return WAIT_WIND_DOWN;
	if (c->left)
		return WAIT_CLOSE;
	return !c->session.greeted || c->session.in_head ? WAIT_HEAD : WAIT_FOREVER;
}

/* Only the next head starts the time for a head anew, so a trickle cannot keep one open. */
static void set_deadline(struct http2_client *c, bool progress)
{
	static const unsigned timeout_ms[] = {
		[WAIT_HEAD] = CLIENT_HEAD_MS,
		[WAIT_CLOSE] = CLIENT_CLOSE_MS,
		[WAIT_WIND_DOWN] = CLIENT_WIND_DOWN_MS,
	};
	enum wait wait = current_wait(c);
	bool renewed = wait == WAIT_HEAD ? c->timed_frame != c->session.frames :
					   wait == WAIT_WIND_DOWN && progress;

	if (wait == WAIT_FOREVER)
		evtimer_del(c->deadline);
	else if (wait != c->wait || renewed)
		router_timer_set(c->deadline, timeout_ms[wait]);
	c->wait = wait;
	c->timed_frame = c->session.frames;
}

static void end(struct http2_client *c)
{
	close_streams(c);
	c->clean = !c->abandoned;
	flow_cut(c->flow, c->session.error ?: c->abandoned ? FLOW_AGENT_LEFT : NULL);
}

/* All that can be done is done before anything is sent, so that many responses leave together. */
static void on_wake(int fd, short what, void *arg)
{
	struct http2_client *c = arg;
	bool progress = false;

	c->pumping = true;
	do {
		while (c->left ? step_closing(c) : step_open(c))
			progress = true;
	} while (connection_flush(c->session.conn));
	c->pumping = false;
	if (c->left && c->session.conn->ended && TAILQ_EMPTY(&c->streams))
		end(c);
	else
		set_deadline(c, progress);
}

static void on_deadline(int fd, short what, void *arg)
{
	struct http2_client *c = arg;

	if (c->wait != WAIT_HEAD) {
		end(c);
		return;
	}
	record_denial(c, REASON_TOO_SLOW);
	c->session.error = "a request's head took more than 10 seconds";
	close_streams(c);
	http2_client_wake(c);
}

struct http2_client *http2_client_start(struct connection *conn, struct flow *flow)
{
	struct http2_client *c = xmalloc(sizeof(*c));

	*c = (struct http2_client){
		.session = { .conn = conn, .accept = accept_stream },
		.flow = flow,
		.streams = TAILQ_HEAD_INITIALIZER(c->streams),
		.ready = TAILQ_HEAD_INITIALIZER(c->ready),
		.wake_event = router_timer(on_wake, c),
		.deadline = router_timer(on_deadline, c),
	};
	session_open(&c->session);
	connection_hand_over(conn, on_connection, c);
	http2_client_wake(c);
	return c;
}

void http2_client_wind_down(struct http2_client *c)
{
	c->winding_down = true;
	http2_client_wake(c);
}

bool http2_client_free(struct http2_client *c, const char *why)
{
	bool clean = c->clean;

	while (!TAILQ_EMPTY(&c->streams))
		client_stream_free(TAILQ_FIRST(&c->streams), why ?: FLOW_CLOSED);
	nghttp2_session_del(c->session.ng);
	event_free(c->wake_event);
	event_free(c->deadline);
	free(c);
	return clean;
}
