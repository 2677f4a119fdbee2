#include "router/relay/flow.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "protocol/network.h"
#include "router/relay/datagrams.h"
#include "router/relay/relay.h"
#include "router/router.h"
#include "router/upstream/dial.h"

struct flow_list flows;

static void *by_tuple;
static bool winding_down;
static size_t flow_count, flow_max;
static uint64_t last_id;
static int inject = -1, inject6 = -1;

void flow_setup(int inject_fd, int inject6_fd, size_t max)
{
	inject = inject_fd;
	inject6 = inject6_fd;
	flow_max = max;
}

int flow_injector(const struct capture_packet *packet)
{
	return addr_is_v4(&packet->src) ? inject : inject6;
}

static int compare(const void *left, const void *right)
{
	const struct capture_packet *a = &((const struct flow *)left)->syn;
	const struct capture_packet *b = &((const struct flow *)right)->syn;
	int order = memcmp(&a->dst, &b->dst, sizeof(a->dst));

	if (order == 0)
		order = (int)a->kind - (int)b->kind;
	if (order == 0)
		order = a->src_port - b->src_port;
	return order ? order : a->dst_port - b->dst_port;
}

static struct flow *find(const struct capture_packet *syn)
{
	struct flow **found = tfind(&(struct flow){ .syn = *syn }, &by_tuple, compare);

	return found ? *found : NULL;
}

static void unindex(struct flow *flow)
{
	if (flow->indexed)
		tdelete(flow, &by_tuple, compare);
	flow->indexed = false;
}

static void end(struct flow *flow, const char *error)
{
	record_mode_cancel(flow);
	if (flow->client)
		router.gateway->free(flow->client, error);
	if (!flow->unjudged)
		flow_record_close(flow, error);
	router_note_waiting(&flow->waiting, false);
	audit_cancel(&flow->record);
	dial_cancel(flow->dial);
	join_cancel(flow->join);
	router_unwatch(&flow->handshake_timer);
	if (flow->upstream_fd >= 0)
		relay_reset_socket(flow->upstream_fd);
	if (flow->accepted_fd >= 0)
		relay_reset_socket(flow->accepted_fd);
	relay_free(flow->relay);
	datagrams_free(flow->datagrams);
	unindex(flow);
	LIST_REMOVE(flow, link);
	flow_count--;
	free((char *)flow->upstream.name);
	free(flow->asked);
	free(flow);
}

/* If the answer cannot be sent, the agent's kernel repeats the SYN, which is judged afresh. */
static void answer(int (*how)(int, const struct capture_packet *), const struct flow *flow)
{
	if (flow->has_syn)
		how(flow_injector(&flow->syn), &flow->syn);
}

void flow_cut(struct flow *flow, const char *why)
{
	if (flow->state != FLOW_RELAYING)
		answer(capture_refuse, flow);
	end(flow, why);
}

static void on_relay_done(const char *error, const struct name_check *refusal, void *arg)
{
	struct flow *flow = arg;

	if (refusal)
		flow_record_refusal(flow, refusal);
	end(flow, error);
}

void flow_serve(struct flow *flow, int fd)
{
	struct verdict verdict = router_refusal(REASON_OVERLOAD);

	flow->client = router.gateway->start(fd, flow);
	if (flow->client && winding_down)
		router.gateway->wind_down(flow->client);
	if (flow->client)
		return;
	relay_reset_socket(fd);
	denial_record(flow_denial(&flow->target, &verdict));
	end(flow, "too many connections");
}

/* The policy may have changed since the flow was admitted, so its claims are looked up now. */
struct name_check *flow_name_check(struct flow *flow)
{
	const struct target *t = &flow->target;

	flow->relayed = true;
	if (flow->check_name)
		return name_check_new(t->name);
	flow->check_claims = decide_granted(router.policy, t, NULL).check_claims;
	if (!flow->check_claims)
		return NULL;
	return name_check_new_claims(t, flow->check_claims == CLAIMS_LENIENT, &flow->asked);
}

void flow_relay(struct flow *flow, int fd)
{
	record_mode_missed(&flow->target, "tcp");
	flow->relay = relay_start(fd, take_fd(&flow->upstream_fd), flow_name_check(flow),
				  on_relay_done, flow);
	relay_watch(flow->relay, &flow->target);
	if (winding_down)
		relay_wind_down(flow->relay);
}

static void take_agent(struct flow *flow, int fd)
{
	flow->state = FLOW_RELAYING;
	if (record_mode.mode == RECORDING_RECORD && !flow->claimed && !join_serves(&flow->upstream))
		record_mode_listen(flow, fd);
	else
		(flow->served ? flow_serve : flow_relay)(flow, fd);
}

void flow_accept(struct listener *listener, int fd, const struct endpoint *from)
{
	struct sockaddr_storage local;
	socklen_t len = sizeof(local);
	struct flow *flow = NULL;
	struct endpoint to;

	if (getsockname(fd, (struct sockaddr *)&local, &len) == 0 &&
	    endpoint_from_sockaddr((struct sockaddr *)&local, &to))
		flow = find(&(struct capture_packet){ .kind = CAPTURE_TCP,
						      .dst = to.addr,
						      .src_port = from->port,
						      .dst_port = to.port });
	if (!flow || flow->state != FLOW_ADMITTED) {
		relay_reset_socket(fd);
		return;
	}
	router_unwatch(&flow->handshake_timer);
	if (flow->unjudged) {
		const struct target likeliest = flow->target;

		end(flow, NULL);
		shared_address_accept(fd, &likeliest);
	} else {
		take_agent(flow, fd);
	}
}

static void on_handshake_timeout(int fd, short what, void *arg)
{
	flow_cut(arg, FLOW_AGENT_LEFT);
}

static void admit(struct flow *flow, const struct dial_result *result)
{
	flow->state = FLOW_ADMITTED;
	flow->upstream_fd = result->fd;
	flow->peer = result->addr;
	router_note_waiting(&flow->waiting, false);
	if (!flow->has_syn) {
		take_agent(flow, take_fd(&flow->accepted_fd));
		return;
	}
	flow->handshake_timer = router_timer(on_handshake_timeout, flow);
	router_timer_set(flow->handshake_timer, FLOW_HANDSHAKE_MS);
	answer(capture_admit, flow);
}

static void open_datagrams(struct flow *flow, const struct dial_result *result)
{
	flow->state = FLOW_RELAYING;
	flow->peer = result->addr;
	router_note_waiting(&flow->waiting, false);
	record_mode_missed(&flow->target, "udp");
	datagrams_open(flow->datagrams, result->fd);
}

static void on_datagrams_done(const char *error, void *arg)
{
	end(arg, error);
}

void flow_fail(struct flow *flow, const struct dial_result *result)
{
	if (result->outcome == DIAL_DENIED) {
		json_t *event = flow_denial(&flow->target, &result->denial);
		char address[ADDR_TEXT_MAX];

		audit_set_text(event, "address", addr_format(&result->addr, address));
		denial_record(event);
		flow->address_denied = true;
	}
	flow->dial_failed = true;
	if (flow->state != FLOW_RELAYING)
		answer(result->outcome == DIAL_UNREACHABLE ? capture_unreachable : capture_refuse,
		       flow);
	end(flow, result->error);
}

static void on_dialled(const struct dial_result *result, void *arg)
{
	struct flow *flow = arg;

	flow->dial = NULL;
	flow->join = NULL;
	if (result->outcome == DIAL_CONNECTED)
		(flow->datagrams ? open_datagrams : admit)(flow, result);
	else
		flow_fail(flow, result);
}

static void on_recorded(void *arg)
{
	struct flow *flow = arg;

	flow->state = FLOW_DIALLING;
	flow->dialled_ms = clock_now_ms();
	if (flow->served && !router.gateway)
		flow_cut(flow, "the run was started without a service");
	else if (flow->served)
		admit(flow, &(struct dial_result){ .fd = -1 });
	else if (record_mode.mode == RECORDING_REPLAY)
		flow_cut(flow, "a replay has no upstream");
	else if (join_serves(&flow->upstream))
		flow->join = join_start(&flow->upstream, flow->id, on_dialled, flow);
	else
		flow->dial = dial_start(&flow->upstream, flow->may_reach_service, on_dialled, flow);
}

bool flow_repeated(const struct capture_packet *syn)
{
	struct flow *flow = find(syn);

	if (!flow)
		return false;
	if (flow->datagrams) {
		if (syn->payload.at)
			datagrams_put(flow->datagrams, syn->payload);
		return true;
	}
	if (flow->syn.seq == syn->seq) {
		if (flow->state == FLOW_ADMITTED)
			answer(capture_admit, flow);
		return true;
	}
	/* The agent has closed that socket and used the port again. */
	if (flow->state == FLOW_RELAYING)
		unindex(flow);
	else
		end(flow, FLOW_AGENT_LEFT);
	return false;
}

/* @syn may be NULL. */
static struct flow *flow_new(const struct capture_packet *syn, const struct target *target)
{
	struct flow *flow = xmalloc(sizeof(*flow));

	*flow = (struct flow){ .target = *target, .accepted_fd = -1, .upstream_fd = -1 };
	if (syn) {
		flow->syn = *syn;
		flow->has_syn = flow->indexed = true;
		if (!tsearch(flow, &by_tuple, compare))
			abort();
	}
	LIST_INSERT_HEAD(&flows, flow, link);
	flow_count++;
	return flow;
}

static void follow(struct flow *flow, const struct verdict *verdict)
{
	flow->id = ++last_id;
	flow->upstream = verdict->upstream;
	if (flow->upstream.name)
		flow->upstream.name = xstrdup(flow->upstream.name);
	flow->served = verdict->service || record_mode_expects_http(&flow->target, verdict);
	flow->claimed = verdict->service;
	flow->check_name = verdict->check_name;
	flow->may_reach_service = verdict->may_reach_service;
	flow->record = (struct audit_wait){ .recorded = on_recorded, .arg = flow };
	router_note_waiting(&flow->waiting, true);
	flow_record_start(flow, verdict);
}

bool flow_start(const struct capture_packet *syn, const struct target *target,
		const struct verdict *verdict)
{
	struct flow *flow;

	if (flow_count >= flow_max || (syn->kind == CAPTURE_UDP && !syn->payload.at))
		return false;
	flow = flow_new(syn, target);
	if (syn->kind == CAPTURE_UDP)
		flow->datagrams = datagrams_new(flow_injector(syn), syn, on_datagrams_done, flow);
	follow(flow, verdict);
	return true;
}

bool flow_start_unjudged(const struct capture_packet *syn, const struct target *likeliest)
{
	struct flow *flow;

	if (flow_count >= flow_max)
		return false;
	flow = flow_new(syn, likeliest);
	flow->unjudged = true;
	admit(flow, &(struct dial_result){ .fd = -1 });
	return true;
}

void flow_start_accepted(int fd, const struct target *target)
{
	struct verdict verdict = decide_connect(router.policy, target, NULL);
	struct flow *flow;

	if (verdict.allow && flow_count >= flow_max)
		verdict = router_refusal(REASON_OVERLOAD);
	if (!verdict.allow) {
		denial_record(flow_denial(target, &verdict));
		relay_reset_socket(fd);
		return;
	}
	flow = flow_new(NULL, target);
	flow->accepted_fd = fd;
	follow(flow, &verdict);
}

void flow_adopt(uint64_t id, uint16_t port, int inner, int outer)
{
	const struct target target = { PROTO_TCP, NULL, addr_from_v4(NETNS_SANDBOX_ADDR), port };
	struct flow *flow = flow_new(NULL, &target);

	flow->id = id;
	flow->state = FLOW_RELAYING;
	flow->inbound = true;
	flow->relay = relay_start(inner, outer, NULL, on_relay_done, flow);
	if (flow_count > flow_max)
		end(flow, "too many connections");
}

void flow_wind_down_all(void)
{
	winding_down = true;
	for (struct flow *flow = LIST_FIRST(&flows), *next; flow; flow = next) {
		next = LIST_NEXT(flow, link);
		if (flow->relay)
			relay_wind_down(flow->relay);
		else if (flow->client)
			router.gateway->wind_down(flow->client);
		else if (flow->datagrams)
			datagrams_wind_down(flow->datagrams);
		else if (!flow->opening)
			flow_cut(flow, FLOW_RUN_ENDED);
	}
}
