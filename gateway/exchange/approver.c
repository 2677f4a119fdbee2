/* Holds each request until the monitor approves it. */
#include "base/alloc.h"
#include "base/json.h"
#include "gateway/exchange/exchange.h"
#include "router/approval.h"
#include "router/audit.h"
#include "router/router.h"

#define BODY_MAX (64U << 20)
#define BODY_SHOWN_MAX 2048

struct asking {
	struct exchange *x;
	struct approval *approval;
	bool waiting;
};

static bool is_wanted(const struct exchange *x)
{
	return x->policy->monitor.approve == APPROVE_YES;
}

static void on_answer(const char *refusal, void *arg)
{
	struct asking *asking = arg;
	const struct verdict verdict = { .reason = refusal, .rule = "monitor.approve = yes" };

	asking->approval = NULL;
	router_note_waiting(&asking->waiting, false);
	if (refusal)
		exchange_refuse(asking->x, 403, &verdict, "the monitor did not approve it");
	exchange_resume(asking->x);
}

static json_t *question(const struct exchange *x)
{
	json_t *event = exchange_event(x, "http", &x->verdict);

	audit_set_text(event, "event", "approval");
	json_object_del(event, "decision");
	json_object_del(event, "reason");
	audit_set_number(event, "length", x->upload.len);
	/* A call of a tool means nothing without its arguments. */
	if (x->service->kind == SERVICE_MCP && x->upload.len > 0)
		json_object_set_new(
			event, "body",
			json_from_bytes(x->upload.data, MIN(x->upload.len, BODY_SHOWN_MAX)));
	return event;
}

/* With the whole request in hand, the agent cannot change it once it is approved. */
static void on_request(struct exchange *x, void **state)
{
	exchange_hold_body(x, BODY_MAX);
}

static void on_body(struct exchange *x, void **state)
{
	struct asking *asking = xcalloc(1, sizeof(*asking));

	*state = asking;
	asking->x = x;
	asking->approval = approval_await(x->id, on_answer, asking);
	router_note_waiting(&asking->waiting, true);
	audit_record(question(x), NULL);
	exchange_pause(x);
}

static void on_end(struct exchange *x, void **state, const char *error)
{
	AUTO_FREE struct asking *asking = *state;

	if (!asking)
		return;
	approval_cancel(asking->approval);
	router_note_waiting(&asking->waiting, false);
}

const struct exchange_hook approver_hook = {
	.wanted = is_wanted,
	.request = on_request,
	.body = on_body,
	.end = on_end,
};
