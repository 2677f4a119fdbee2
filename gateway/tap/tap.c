#include "base/alloc.h"
#include "gateway/tap/private.h"
#include "router/router.h"
#include "router/sniff/name_check.h"

void tap_wake(void *t)
{
	event_active(((struct tap *)t)->wake_event, EV_TIMEOUT, 0);
}

void tap_stop_watching(struct tap *t)
{
	t->mode = TAP_PASSING;
	record_mode_missed(&t->flow->target, "tcp");
}

static void use_link(struct tap *t)
{
	t->connected = true;
	t->flow->peer = t->link->address;
	connection_hand_over(&t->link->conn, tap_wake, t);
}

static void on_link(struct link *link, const struct dial_result *failure, void *arg)
{
	struct tap *t = arg;

	tap_wake(t);
	if (!failure && !link->conn.ended && !connection_in_handshake(&link->conn)) {
		use_link(t);
	} else if (t->exchanging || (t->mode != TAP_PASSING && !t->agent->ended)) {
		if (t->exchanging)
			link_fail_exchange(link, failure, t->x);
		link_close(take_ptr(t->link), false);
		t->released = false;
	} else if (failure) {
		flow_fail(t->flow, failure);
	} else {
		flow_cut(t->flow,
			 link->conn.error ?: "the upstream did not finish its TLS handshake");
	}
}

/* A flow that the policy no longer allows is being cut. */
static void dial(struct tap *t)
{
	const struct verdict verdict = exchange_judge_connection(&t->flow->target);
	struct destination to;

	if (verdict.service != &unnamed_service)
		return;
	to = upstream_destination(&t->flow->target, &verdict, t->agent->ssl);
	t->link = link_open(site_find(router.policy, &to), tls_version(t->agent->ssl), t->flow,
			    on_link, t);
}

/* The agent may be waiting for its server, in a protocol that only begins as HTTP does. */
static void on_silence(int fd, short what, void *arg)
{
	struct tap *t = arg;

	t->released |= !t->exchanging;
	tap_wake(t);
}

static void send_up(struct tap *t, const void *data, size_t len)
{
	buf_add(&t->link->conn.out, data, upstream_count_sent(t->x, len));
}

/* With @len 0, at the end of the agent's stream. */
static void check_and_send(struct tap *t, const void *data, size_t len)
{
	struct name_check *check = t->name_check;

	if (!check || check->state == NAME_CHECK_PASSED) {
		send_up(t, data, len);
	} else if (check->state == NAME_CHECK_READING) {
		name_check_feed(check, data, len);
		len = evbuffer_get_length(check->cleared);
		send_up(t, len > 0 ? allocated(evbuffer_pullup(check->cleared, -1)) : "", len);
		evbuffer_drain(check->cleared, len);
	}
}

static bool is_refused(const struct tap *t)
{
	return t->name_check && t->name_check->state == NAME_CHECK_REFUSED;
}

static bool agent_is_drained(const struct tap *t)
{
	return t->held.len == 0 && cursor_left(&t->agent->in) == 0;
}

static bool send_held(struct tap *t)
{
	if (!t->connected || connection_congested(&t->link->conn))
		return false;
	check_and_send(t, t->held.data, t->held.len);
	buf_truncate(&t->held, 0);
	return true;
}

static bool take_unread(struct tap *t)
{
	struct cursor *in = &t->agent->in;
	size_t len = cursor_left(in);

	if (len > 0 && t->mode == TAP_PASSING)
		buf_add(&t->held, in->at, len);
	return len > 0 && cursor_skip(in, len);
}

static bool end_up(struct tap *t)
{
	if (!t->agent->ended || t->agent->error || !agent_is_drained(t) || !t->connected ||
	    t->server_shut)
		return false;
	check_and_send(t, "", 0);
	if (is_refused(t) || connection_unsent(&t->link->conn) > 0)
		return false;
	connection_shut_down(&t->link->conn);
	return t->server_shut = true;
}

static bool step_up(struct tap *t)
{
	bool filled = connection_fill(t->agent);

	if (t->mode == TAP_ANSWERING)
		return take_unread(t) || filled;
	t->released |=
		t->mode == TAP_PASSING || (t->agent->ended && !t->exchanging &&
					   cursor_left(&t->agent->in) == 0 && t->held.len > 0);
	if (t->released && !t->link)
		dial(t);
	if (t->released && t->held.len > 0)
		return send_held(t) || filled;
	return (t->mode == TAP_PASSING ? take_unread(t) : watch_request(t)) || end_up(t) || filled;
}

static bool end_down(struct tap *t)
{
	if (t->agent_shut || connection_unsent(t->agent) > 0)
		return false;
	connection_shut_down(t->agent);
	return t->agent_shut = true;
}

static void pass_down(struct tap *t, struct cursor *in)
{
	const struct cursor before = *in;

	if (t->mode == TAP_WATCHING)
		watch_response(t, in);
	if (t->mode == TAP_PASSING)
		(void)!cursor_skip(in, cursor_left(in));
	buf_add(&t->agent->out, before.at, cursor_left(&before) - cursor_left(in));
}

static bool step_down(struct tap *t)
{
	struct connection *server = t->connected ? &t->link->conn : NULL;

	if (t->mode == TAP_ANSWERING)
		return end_down(t);
	if (!server || connection_congested(t->agent) || (t->exchanging && !t->released))
		return false;
	if (connection_fill(server) && cursor_left(&server->in) > 0)
		upstream_count_received(t->x, cursor_left(&server->in));
	if (cursor_left(&server->in) > 0)
		pass_down(t, &server->in);
	else if (server->ended && t->exchanging)
		watch_server_end(t, server->error);
	else
		return server->ended && !server->error && end_down(t);
	return true;
}

static bool has_unsent_upload(const struct tap *t)
{
	return t->mode != TAP_ANSWERING &&
	       (!agent_is_drained(t) || (t->connected && connection_unsent(&t->link->conn) > 0));
}

/* Returns whether it has ended the flow. */
static bool end_if_over(struct tap *t)
{
	const struct connection *agent = t->agent, *server = t->connected ? &t->link->conn : NULL;
	bool delivered = !t->exchanging && connection_unsent(agent) == 0;

	if (is_refused(t)) {
		flow_record_refusal(t->flow, t->name_check);
		flow_cut(t->flow, t->name_check->reason);
	} else if (agent->error || agent->unwritable) {
		flow_cut(t->flow, t->exchanging || t->mode == TAP_PASSING ? FLOW_AGENT_LEFT : NULL);
	} else if (delivered && server && server->ended && server->error &&
		   cursor_left(&server->in) == 0) {
		flow_cut(t->flow, server->error);
	} else if (delivered && agent->ended && !has_unsent_upload(t) &&
		   (t->agent_shut || (!t->link && t->mode == TAP_WATCHING))) {
		flow_cut(t->flow, NULL);
	} else {
		return false;
	}
	return true;
}

static void set_timers(struct tap *t, bool progress)
{
	bool closing = t->winding_down ? !has_unsent_upload(t) : t->mode == TAP_ANSWERING;

	if (progress && t->held.len > 0 && !t->released && !t->exchanging)
		router_timer_set(t->silence, RECORD_MODE_SILENCE_MS);
	if (!closing)
		evtimer_del(t->deadline);
	else if (progress || !evtimer_pending(t->deadline, NULL))
		router_timer_set(t->deadline,
				 t->winding_down ? CLIENT_WIND_DOWN_MS : CLIENT_CLOSE_MS);
}

static void on_deadline(int fd, short what, void *arg)
{
	struct tap *t = arg;

	flow_cut(t->flow, t->exchanging ? FLOW_AGENT_LEFT : NULL);
}

static bool agent_speaks_http(struct tap *t)
{
	struct sniff sniff = { 0 };
	enum sniff_status status = sniff_feed(&sniff, t->agent->in.at, cursor_left(&t->agent->in));

	sniff_release(&sniff);
	return status != SNIFF_OTHER && sniff.protocol != SNIFF_TLS;
}

static bool step(struct tap *t)
{
	bool progress = step_up(t);

	progress |= watch_exchange(t);
	progress |= step_down(t);
	if (progress)
		return true;
	progress = t->connected && connection_flush(&t->link->conn);
	return connection_flush(t->agent) || progress;
}

static void on_wake(int fd, short what, void *arg)
{
	struct tap *t = arg;
	bool progress = false;

	if (t->is_http && t->mode == TAP_WATCHING && connection_fill(t->agent)) {
		if (agent_speaks_http(t)) {
			t->is_http(t->arg);
			return;
		}
		tap_stop_watching(t);
	}
	while (step(t))
		progress = true;
	if (!end_if_over(t))
		set_timers(t, progress);
}

struct tap *tap_start(struct connection *agent, struct flow *flow, struct link *link,
		      void (*is_http)(void *arg), void *arg)
{
	struct tap *t = xmalloc(sizeof(*t));

	*t = (struct tap){
		.flow = flow,
		.agent = agent,
		.link = link,
		.name_check = agent->ssl ? NULL : flow_name_check(flow),
		.wake_event = router_timer(on_wake, t),
		.silence = router_timer(on_silence, t),
		.deadline = router_timer(on_deadline, t),
		.is_http = is_http,
		.arg = arg,
	};
	watch_start(t);
	if (link)
		use_link(t);
	router_timer_set(t->silence, RECORD_MODE_SILENCE_MS);
	connection_hand_over(agent, tap_wake, t);
	tap_wake(t);
	return t;
}

void tap_wind_down(struct tap *t)
{
	t->winding_down = true;
	tap_wake(t);
}

bool tap_free(struct tap *t, const char *why)
{
	bool idle = !why && !t->exchanging, clean = idle || (t->agent_shut && !is_refused(t));

	watch_free(t, why);
	if (t->link)
		link_close(t->link, t->connected && idle && !t->agent->error);
	name_check_free(t->name_check);
	buf_free(&t->held);
	event_free(t->wake_event);
	event_free(t->silence);
	event_free(t->deadline);
	free(t);
	return clean;
}
