#include "router/packet/capture.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "router/ask.h"
#include "router/audit.h"
#include "router/dns/dns.h"
#include "router/relay/flow.h"
#include "router/router.h"
#include "router/upstream/dial.h"

/* Packets that the kernel dropped unseen are reported at most this often. */
#define LOSS_REPORT_MS 200

static int capture = -1;
static struct event *capture_event, *loss_timer;
static struct listener listener = { .accepted = flow_accept };

static struct verdict decide(const struct target *target)
{
	return decide_connect(router.policy, target,
			      target->name ? NULL : host_addresses_near(&target->addr));
}

static bool has_no_rule(const struct target *target)
{
	return strcmp(decide(target).reason, REASON_NOT_ALLOWED) == 0;
}

/*
 * A real address stands for a name that may reach the port, or else for its latest name. It stands
 * for itself only if a rule has the address and none has that name.
 */
static struct target target_of(const struct capture_packet *packet, bool *shared)
{
	struct target target = {
		.proto = packet->kind == CAPTURE_TCP ? PROTO_TCP : PROTO_UDP,
		.name = stand_in_find(&packet->dst),
		.addr = packet->dst,
		.port = packet->dst_port,
	};
	struct target latest = target;
	size_t n = 0;

	if (target.name || !(latest.name = real_address_name(&target.addr, 0)))
		return target;
	target.name = shared_address_next(&target, &n);
	if (target.name)
		*shared = packet->kind == CAPTURE_TCP && shared_address_next(&target, &n);
	else if (has_no_rule(&target) || !has_no_rule(&latest))
		return latest;
	return target;
}

static void refuse(const struct capture_packet *packet, const char *target,
		   const struct verdict *verdict)
{
	denial_record(audit_decision("connect", target, verdict));
	/* An answer that is lost only makes the agent wait: the packet itself is gone. */
	if (capture_refuse(flow_injector(packet), packet) < 0)
		return;
}

/* A SYN or a datagram. */
static void judge_flow(const struct capture_packet *packet)
{
	bool shared = false;
	struct target target = target_of(packet, &shared);
	char text[AUDIT_TARGET_MAX];
	struct verdict verdict;

	if (flow_repeated(packet))
		return;
	verdict = decide(&target);
	if (!verdict.allow && ask_take(packet, &target))
		return;
	if (verdict.allow && !(shared ? flow_start_unjudged(packet, &target) :
					flow_start(packet, &target, &verdict)))
		verdict = router_refusal(REASON_OVERLOAD);
	if (!verdict.allow)
		refuse(packet, audit_target(&target, text), &verdict);
}

/* No rule allows these, but they are attempts on a host, and so can trip a tripwire. */
static void judge_other(const struct capture_packet *packet)
{
	struct target target = target_of(packet, &(bool){ false });
	struct verdict verdict = decide(&target);
	char text[AUDIT_TARGET_MAX], address[ADDR_TEXT_MAX];
	const char *host = target.name ? target.name : addr_format(&target.addr, address);

	if (strcmp(verdict.reason, REASON_TRIPWIRE) != 0)
		verdict = router_refusal(REASON_PROTOCOL);
	if (packet->kind == CAPTURE_ICMP)
		snprintf(text, sizeof(text), "icmp://%s", host);
	else
		snprintf(text, sizeof(text), "ip-%u://%s", packet->protocol, host);
	refuse(packet, text, &verdict);
}

static void (*const judges[])(const struct capture_packet *) = {
	[CAPTURE_TCP] = judge_flow,
	[CAPTURE_UDP] = judge_flow,
	[CAPTURE_ICMP] = judge_other,
	[CAPTURE_OTHER] = judge_other,
};

static void report_loss(void)
{
	static uint32_t reported;
	uint32_t lost = capture_lost(capture) - reported;
	json_t *event;

	if (lost == 0)
		return;
	reported += lost;
	event = audit_event("lost");
	audit_set_number(event, "count", lost);
	audit_record(event, NULL);
}

static void on_loss_timer(int fd, short what, void *arg)
{
	report_loss();
}

/* True if there may be more. */
static bool judge_some(int max)
{
	for (int i = 0; i < max; i++) {
		struct capture_packet packet;
		int r = capture_read(capture, &packet);

		if (r == -EAGAIN)
			return false;
		if (r == 0)
			judges[packet.kind](&packet);
		else if (r != -ENOMSG)
			channel_fail("cannot read the sandbox's packets: %s", strerror(-r));
	}
	return true;
}

static void on_packets(int fd, short what, void *arg)
{
	if (judge_some(ROUTER_TURN_MAX) && !evtimer_pending(loss_timer, NULL))
		router_timer_set(loss_timer, LOSS_REPORT_MS);
}

void intake_start(const int sockets[static NETNS_SOCKETS])
{
	capture = sockets[NETNS_CAPTURE];
	capture_event = router_watch(capture, EV_READ | EV_PERSIST, on_packets, NULL);
	loss_timer = router_timer(on_loss_timer, NULL);
	listener_start(&listener, sockets[NETNS_LISTENER]);
}

void intake_stop(void)
{
	listener_stop(&listener);
	judge_some(ROUTER_LAST_TURN_MAX);
	ask_stop();
	report_loss();
	router_unwatch(&capture_event);
	router_unwatch(&loss_timer);
}
