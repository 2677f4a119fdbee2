#include "router/relay/flow.h"

#include <string.h>

#include "base/clock.h"
#include "router/relay/datagrams.h"
#include "router/relay/relay.h"
#include "router/sniff/name_check.h"
#include "router/upstream/dial.h"

#define SILENCE_MS 1000

static void count_bytes(const struct flow *flow, json_t *event)
{
	uint64_t up = flow->bytes_up, down = flow->bytes_down;

	if (flow->relay) {
		up = relay_bytes_up(flow->relay);
		down = relay_bytes_down(flow->relay);
	} else if (flow->datagrams) {
		up = datagrams_bytes_up(flow->datagrams);
		down = datagrams_bytes_down(flow->datagrams);
	}
	audit_set_number(event, "bytes_up", up);
	audit_set_number(event, "bytes_down", down);
}

static const char *why_unreached(const struct flow *flow, const char *error)
{
	/* While recording, a flow may be accepted before it is dialled. */
	if ((flow->state != FLOW_DIALLING && !flow->dial_failed) || flow->address_denied)
		return NULL;
	if (!flow->dial && !flow->join)
		return error;
	/* Where a firewall drops packets, the client's patience ends before ours. */
	return clock_now_ms() - flow->dialled_ms >= SILENCE_MS ? "there was no answer" : NULL;
}

void flow_record_close(const struct flow *flow, const char *error)
{
	json_t *event = audit_event("close");
	char text[AUDIT_TARGET_MAX];

	audit_set_text(event, "target", audit_target(&flow->target, text));
	audit_set_number(event, "flow", flow->id);
	if (!addr_equal(&flow->peer, &(struct addr){ 0 }) && !join_serves(&flow->upstream))
		audit_set_text(event, "address", addr_format(&flow->peer, text));
	count_bytes(flow, event);
	audit_set_text(event, "error", error);
	audit_set_text(event, "unreached", why_unreached(flow, error));
	audit_record(event, NULL);
}

void flow_record_start(struct flow *flow, const struct verdict *verdict)
{
	char target[AUDIT_TARGET_MAX], upstream[AUDIT_TARGET_MAX];
	json_t *event = audit_decision("connect", audit_target(&flow->target, target), verdict);

	audit_set_number(event, "flow", flow->id);
	if (strcmp(audit_target(&flow->upstream, upstream), target) != 0)
		audit_set_text(event, "upstream", upstream);
	audit_record(event, &flow->record);
}

void flow_record_refusal(const struct flow *flow, const struct name_check *refusal)
{
	struct verdict verdict =
		name_check_verdict(&flow->target, refusal->sniff.name, refusal->reason);
	json_t *event = flow_denial(&flow->target, &verdict);

	if (refusal->sniff.status == SNIFF_NAME)
		audit_set_text(event, "name", refusal->sniff.name);
	audit_set_text(event, "error", refusal->sniff.why);
	denial_record(event);
}

json_t *flow_denial(const struct target *target, const struct verdict *verdict)
{
	char text[AUDIT_TARGET_MAX];

	return audit_decision("connect", audit_target(target, text), verdict);
}
