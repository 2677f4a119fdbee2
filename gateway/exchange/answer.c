/* An exchange's events, and the answers that the gateway gives in place of an origin. */
#include <string.h>

#include "base/alloc.h"
#include "base/json.h"
#include "gateway/exchange/private.h"
#include "gateway/model/call.h"
#include "router/audit.h"
#include "router/router.h"

/* The most of a path, a query or an error that goes into the record. */
#define RECORDED_MAX 2048
#define CLIPPED_SIZE (RECORDED_MAX + sizeof("..."))

/* NULL for an empty text, which is left out. */
static const char *clip(const char *text, char room[static CLIPPED_SIZE])
{
	if (strnlen(text, RECORDED_MAX + 1) <= RECORDED_MAX)
		return *text ? text : NULL;
	stpcpy(mempcpy(room, text, RECORDED_MAX), "...");
	return room;
}

static void set_clipped(json_t *event, const char *key, const char *text)
{
	char room[CLIPPED_SIZE];

	audit_set_text(event, key, clip(text, room));
}

static const char *judged_method(const struct exchange *x)
{
	return x->request.websocket ? METHOD_WEBSOCKET : x->request.method;
}

json_t *exchange_notes(struct exchange *x)
{
	struct exchange_state *state = &x->private->state;

	state->notes = state->notes ?: json_object();
	return state->notes;
}

json_t *exchange_event(const struct exchange *x, const char *kind, const struct verdict *verdict)
{
	char target[AUDIT_TARGET_MAX];
	json_t *event = audit_decision(kind, audit_target(&x->target, target), verdict);

	if (x->service)
		audit_set_text(event, "service", x->service->name);
	audit_set_text(event, "method", judged_method(x));
	set_clipped(event, "path", buf_str(&x->request.path.sent));
	if (strcmp(kind, "http") == 0 && x->request.query.len > 0)
		set_clipped(event, "query", x->request.query.data + 1);
	/* With ids, no two denials would be alike enough to fold. */
	if (verdict->allow) {
		audit_set_number(event, "flow", x->flow);
		audit_set_number(event, "request", x->id);
	}
	return event;
}

static bool is_over(const struct exchange *x)
{
	return x->private->state.phase >= PHASE_COMPLETE;
}

static void note_error(struct exchange *x, const char *why)
{
	struct exchange_state *state = &x->private->state;

	state->error = state->error ?: xstrdup(why);
}

void exchange_answer(struct exchange *x, unsigned status, const char *content_type,
		     const void *body, size_t len)
{
	struct exchange_state *state = &x->private->state;
	/* Both may be borrowed from what is about to be replaced. */
	AUTO_FREE char *type = content_type ? xstrdup(content_type) : NULL;
	struct buf answer = { 0 };

	if (is_over(x))
		return;
	note_error(x, "the gateway answered in the origin's place");
	exchange_wake(x);
	if (state->head_sent) {
		state->phase = PHASE_BROKEN;
		return;
	}
	buf_add(&answer, body, len);
	buf_free(&state->answer);
	state->answer = answer;
	state->phase = PHASE_ANSWERING;
	state->drains = false;
	x->response.status = status;
	x->response.length = len;
	x->response.wire = NULL;
	fields_clear(&x->response.fields);
	fields_clear(&x->response.trailers);
	if (type)
		fields_add(&x->response.fields, "Content-Type", type);
}

bool exchange_step_answer(struct exchange *x)
{
	struct exchange_private *p = x->private;

	if (p->state.drains && !x->upload_done)
		return false;
	p->state.phase = PHASE_COMPLETE;
	p->state.head_sent = true;
	p->downstream->head(p->arg);
	if (p->state.answer.len > 0)
		p->downstream->data(p->state.answer.data, p->state.answer.len, p->arg);
	return true;
}

static void answer_text(struct exchange *x, unsigned status, const char *reason, struct buf *text)
{
	if (x->request.http2 && fields_are_grpc(&x->request.fields)) {
		exchange_answer(x, 200, "application/grpc", "", 0);
		grpc_add_failure(&x->response.fields, status, buf_str(text));
		return;
	}
	if (x->service && service_is_model(x->service)) {
		model_answer(x, status, reason, text);
		return;
	}
	buf_add_char(text, '\n');
	exchange_answer(x, status, "text/plain; charset=utf-8", text->data, text->len);
	fields_add(&x->response.fields, "X-Content-Type-Options", "nosniff");
}

void exchange_refuse(struct exchange *x, unsigned status, const struct verdict *verdict,
		     const char *detail)
{
	json_t *event = exchange_event(x, "http", verdict);
	AUTO_BUF struct buf text = { 0 };

	if (x->private->state.notes)
		json_object_update(event, x->private->state.notes);
	audit_set_number(event, "status", status);
	set_clipped(event, "error", detail ?: "");

	buf_add_str(&text, "agentrun refused ");
	if (x->request.method && x->request.path.sent.len > 0)
		buf_printf(&text, "%s %s", judged_method(x), json_get_text(event, "path", ""));
	else
		buf_add_str(&text, "a request");
	if (x->service && x->service->name)
		buf_printf(&text, " to [service %s]", x->service->name);
	if (!detail && strcmp(verdict->reason, REASON_NOT_ALLOWED) == 0)
		detail = "no rule allows it";
	buf_printf(&text, ": %s\nrule: %s", detail ?: verdict->reason, verdict->rule);
	denial_record(event);
	note_error(x, detail ?: verdict->reason);
	answer_text(x, status, verdict->reason, &text);
}

void exchange_refuse_for(struct exchange *x, unsigned status, const char *reason, const char *why)
{
	struct verdict verdict = router_refusal(reason);

	exchange_refuse(x, status, &verdict, why);
}

/* It writes what exchange_event() would build. */
void exchange_record_request(const struct exchange *x, struct audit_wait *wait)
{
	char target[AUDIT_TARGET_MAX], room[CLIPPED_SIZE];

	audit_write_text("event", "http");
	audit_write_text("decision", "allow");
	audit_write_text("target", audit_target(&x->target, target));
	audit_write_text("rule", x->verdict.rule);
	audit_write_text("reason", x->verdict.reason);
	audit_write_text("service", x->service->name);
	audit_write_text("method", judged_method(x));
	audit_write_text("path", clip(buf_str(&x->request.path.sent), room));
	if (x->request.query.len > 0)
		audit_write_text("query", clip(x->request.query.data + 1, room));
	audit_write_number("flow", x->flow);
	audit_write_number("request", x->id);
	audit_write_fields(x->private->state.notes);
	audit_write_end(wait);
}

/* Begins an event that follows the `http` event of an allowed request. */
static void write_follow_up(const struct exchange *x, const char *kind)
{
	char target[AUDIT_TARGET_MAX];

	audit_write_text("event", kind);
	audit_write_text("target", audit_target(&x->target, target));
	audit_write_number("flow", x->flow);
	audit_write_number("request", x->id);
}

void exchange_record_response(const struct exchange *x)
{
	write_follow_up(x, "response");
	audit_write_number("status", x->response.status);
	audit_write_end(NULL);
}

void exchange_fail(struct exchange *x, unsigned status, const char *why)
{
	AUTO_BUF struct buf text = { 0 };
	char target[AUDIT_TARGET_MAX], room[CLIPPED_SIZE];

	x->private->state.drains = false; /* the rest of the body will not come */
	if (is_over(x) || x->private->state.phase == PHASE_ANSWERING)
		return;
	write_follow_up(x, "failure");
	if (!x->private->state.head_sent)
		audit_write_number("status", status);
	audit_write_text("error", clip(why, room));
	audit_write_end(NULL);

	buf_printf(&text, "agentrun could not serve a request to %s: %s",
		   audit_target(&x->target, target), why);
	note_error(x, why);
	answer_text(x, status, "failure", &text);
}

void exchange_break_off(struct exchange *x, const char *why)
{
	x->private->state.head_sent = true;
	exchange_fail(x, 502, why);
}
