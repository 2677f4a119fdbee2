#include "router/relay/flow.h"

#include <string.h>
#include <sys/socket.h>

#include "base/alloc.h"
#include "base/text.h"
#include "router/audit.h"
#include "router/relay/relay.h"
#include "router/router.h"
#include "router/sniff/sniff.h"
#include "router/upstream/dial.h"

#define MISSED_MAX 256
#define PEEK_MAX 16384

struct opening {
	int fd;	      /* the agent's */
	bool passing; /* it is to be relayed, once there is an upstream */
	struct event *agent, *server, *silence;
};

struct record_mode record_mode;

bool record_mode_expects_http(const struct target *target, const struct verdict *verdict)
{
	if (record_mode.mode == RECORDING_OFF || target->proto != PROTO_TCP ||
	    join_serves(&verdict->upstream))
		return false;
	return target->port == 80 || target->port == 443 ||
	       (record_mode.mode == RECORDING_REPLAY && record_mode.holds(target));
}

static bool is_tls_for_http(const struct flow *flow, const struct sniff *hello)
{
	char name[NAME_TEXT_MAX];

	/* The gateway can pose only as the target. */
	if (hello->status == SNIFF_NAME &&
	    (!flow->target.name || !name_normalise(hello->name, strlen(hello->name), name) ||
	     strcmp(name, flow->target.name) != 0))
		return false;
	if (hello->offers & SNIFF_OFFERS_OTHER) /* the server might choose it */
		return false;
	if (hello->offers)
		return hello->offers & (SNIFF_OFFERS_HTTP1 | SNIFF_OFFERS_HTTP2);
	return flow->served;
}

static bool is_plain_http(const struct flow *flow, const struct sniff *head, const char *text)
{
	if (head->protocol == SNIFF_HTTP)
		return head->status != SNIFF_MALFORMED && !text_after(text, "CONNECT ");
	return text_after(text, "PRI * HTTP/2.0\r\n") ||
	       (head->status == SNIFF_MORE && flow->served);
}

/* Whether what waits in the agent's socket is for the gateway. */
static bool sees_http(struct flow *flow, int fd)
{
	char first[PEEK_MAX];
	ssize_t len = recv(fd, first, sizeof(first) - 1, MSG_PEEK | MSG_DONTWAIT);
	struct sniff sniff = { 0 };

	if (len <= 0)
		return flow->served;
	first[len] = '\0';
	sniff_feed(&sniff, first, (size_t)len);
	sniff_release(&sniff);
	flow->offers =
		sniff.status == SNIFF_MORE ? SNIFF_OFFERS_HTTP1 | SNIFF_OFFERS_HTTP2 : sniff.offers;
	return sniff.protocol == SNIFF_TLS ? is_tls_for_http(flow, &sniff) :
					     is_plain_http(flow, &sniff, first);
}

static void stop_watching(struct opening *opening)
{
	router_unwatch(&opening->agent);
	router_unwatch(&opening->server);
	router_unwatch(&opening->silence);
}

/* Returns the agent's socket. */
static int leave_opening(struct flow *flow)
{
	AUTO_FREE struct opening *opening = take_ptr(flow->opening);

	stop_watching(opening);
	dial_cancel(take_ptr(flow->dial));
	return opening->fd;
}

static void relay(struct flow *flow)
{
	flow->served = false;
	flow_relay(flow, leave_opening(flow));
}

static void on_server(int fd, short what, void *arg)
{
	relay(arg);
}

static void on_dialled(const struct dial_result *result, void *arg)
{
	struct flow *flow = arg;

	flow->dial = NULL;
	if (result->outcome != DIAL_CONNECTED) {
		if (flow->opening->passing)
			flow_fail(flow, result);
		return;
	}
	flow->upstream_fd = result->fd;
	flow->peer = result->addr;
	if (flow->opening->passing)
		relay(flow);
	else
		flow->opening->server = router_watch(result->fd, EV_READ, on_server, flow);
}

static void dial(struct flow *flow)
{
	if (!flow->dial)
		flow->dial = dial_start(&flow->upstream, flow->may_reach_service, on_dialled, flow);
}

static void on_silence(int fd, short what, void *arg)
{
	dial(arg);
}

static void pass(struct flow *flow)
{
	stop_watching(flow->opening);
	flow->opening->passing = true;
	if (flow->upstream_fd >= 0)
		relay(flow);
	else
		dial(flow);
}

static void on_agent(int fd, short what, void *arg)
{
	struct flow *flow = arg;

	if (!sees_http(flow, fd)) {
		pass(flow);
		return;
	}
	fd = leave_opening(flow);
	flow->served = true;
	flow_serve(flow, fd);
}

static struct opening *enter_opening(struct flow *flow, int fd)
{
	flow->opening = xmalloc(sizeof(*flow->opening));
	*flow->opening = (struct opening){ .fd = fd };
	return flow->opening;
}

void record_mode_listen(struct flow *flow, int fd)
{
	struct opening *opening = enter_opening(flow, fd);

	opening->agent = router_watch(fd, EV_READ, on_agent, flow);
	if (flow->upstream_fd >= 0) {
		opening->server = router_watch(flow->upstream_fd, EV_READ, on_server, flow);
		return;
	}
	opening->silence = router_timer(on_silence, flow);
	router_timer_set(opening->silence, RECORD_MODE_SILENCE_MS);
}

void record_mode_pass(struct flow *flow, int fd)
{
	flow->client = NULL;
	enter_opening(flow, fd);
	pass(flow);
}

void record_mode_cancel(struct flow *flow)
{
	if (flow->opening)
		relay_reset_socket(leave_opening(flow));
}

void record_mode_missed(const struct target *target, const char *kind)
{
	static struct strv seen;
	char text[AUDIT_TARGET_MAX];
	AUTO_FREE char *key = NULL;
	json_t *event;

	if (record_mode.mode != RECORDING_RECORD || seen.n == MISSED_MAX)
		return;
	key = xasprintf("%s %s", kind, audit_target(target, text));
	if (strv_contains(&seen, key))
		return;
	strv_push(&seen, key);
	event = audit_event("unrecorded");
	audit_set_text(event, "target", text);
	audit_set_text(event, "kind", kind);
	audit_record(event, NULL);
}
