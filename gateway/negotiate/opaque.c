/* While recording: TLS that the gateway took for HTTP, and that carries something else. */
#include "base/alloc.h"
#include "gateway/exchange/downstream.h"
#include "gateway/negotiate/negotiate.h"
#include "router/router.h"
#include "router/sniff/sniff.h"

struct opaque {
	struct flow *flow;
	struct connection *agent;
	struct link *link;
	struct event *wake_event, *silence;
	bool connected, passing, agent_shut, server_shut;
	void (*is_http)(void *arg);
	void *arg;
};

static void wake(void *arg)
{
	event_active(((struct opaque *)arg)->wake_event, EV_TIMEOUT, 0);
}

static void on_link(struct link *link, const struct dial_result *failure, void *arg)
{
	struct opaque *o = arg;

	o->connected = !failure && !link->conn.ended && !connection_in_handshake(&link->conn);
	if (o->connected) {
		o->flow->peer = link->address;
		connection_hand_over(&link->conn, wake, o);
		wake(o);
	} else if (o->passing && failure) {
		flow_fail(o->flow, failure);
	} else if (o->passing) {
		flow_cut(o->flow,
			 link->conn.error ?: "the upstream did not finish its TLS handshake");
	} else {
		link_close(take_ptr(o->link), false);
	}
}

static void dial(struct opaque *o)
{
	const struct verdict verdict = exchange_judge_connection(&o->flow->target);
	struct destination to;

	if (o->link || verdict.service != &unnamed_service)
		return;
	to = upstream_destination(&o->flow->target, &verdict, true);
	o->link = link_open(site_find(router.policy, &to), 0, on_link, o);
}

static void on_silence(int fd, short what, void *arg)
{
	dial(arg);
}

/* Moves up to @max bytes, and returns how many. */
static size_t move(struct connection *from, struct connection *to, uint64_t max, bool *shut)
{
	size_t len;

	connection_fill(from);
	len = connection_congested(to) ? 0 : (size_t)MIN(cursor_left(&from->in), max);
	if (len > 0)
		buf_add(&to->out, from->in.at, len);
	(void)!cursor_skip(&from->in, len);
	if (!*shut && from->ended && !from->error && cursor_left(&from->in) == 0 &&
	    connection_unsent(to) == 0) {
		connection_shut_down(to);
		*shut = true;
	}
	return len;
}

static void pump(struct opaque *o)
{
	struct connection *agent = o->agent, *server = &o->link->conn;
	bool progress;

	do {
		size_t up = move(agent, server, router_upload_left(), &o->server_shut);
		size_t down = move(server, agent, UINT64_MAX, &o->agent_shut);

		o->flow->bytes_up += up;
		o->flow->bytes_down += down;
		router_note_traffic(up, down);
		progress = connection_flush(server);
		progress |= connection_flush(agent) || up > 0 || down > 0;
	} while (progress);
	if (agent->error || (server->error && connection_unsent(agent) == 0) ||
	    (o->agent_shut && o->server_shut))
		flow_cut(o->flow, agent->error ? FLOW_AGENT_LEFT : server->error);
}

static bool agent_speaks_http(struct opaque *o)
{
	struct sniff sniff = { 0 };
	enum sniff_status status = sniff_feed(&sniff, o->agent->in.at, cursor_left(&o->agent->in));

	sniff_release(&sniff);
	return status != SNIFF_OTHER && sniff.protocol != SNIFF_TLS;
}

/* Whoever speaks first shows what this is. */
static void on_wake(int fd, short what, void *arg)
{
	struct opaque *o = arg;

	if (!o->passing) {
		bool agent_spoke = connection_fill(o->agent);

		if (agent_spoke && agent_speaks_http(o)) {
			o->is_http(o->arg);
			return;
		}
		if (o->connected)
			connection_fill(&o->link->conn);
		o->passing = agent_spoke || (o->connected && cursor_left(&o->link->conn.in) > 0);
		if (o->passing) {
			record_mode_missed(&o->flow->target, "tcp");
			dial(o);
		} else if (o->connected && o->link->conn.ended) {
			link_close(take_ptr(o->link), true);
			o->connected = false;
		}
	}
	if (o->passing && o->connected)
		pump(o);
}

struct opaque *opaque_start(struct connection *agent, struct flow *flow, void (*is_http)(void *arg),
			    void *arg)
{
	struct opaque *o = xmalloc(sizeof(*o));

	*o = (struct opaque){
		.flow = flow,
		.agent = agent,
		.wake_event = router_timer(on_wake, o),
		.silence = router_timer(on_silence, o),
		.is_http = is_http,
		.arg = arg,
	};
	router_timer_set(o->silence, RECORD_MODE_SILENCE_MS);
	connection_hand_over(agent, wake, o);
	wake(o);
	return o;
}

bool opaque_free(struct opaque *o)
{
	bool clean = !o->passing || o->agent_shut;

	if (o->link)
		link_close(o->link, o->connected && (!o->passing || o->server_shut));
	event_free(o->wake_event);
	event_free(o->silence);
	free(o);
	return clean;
}
