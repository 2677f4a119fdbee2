#include "gateway/model/call.h"

#include <string.h>

#include "base/alloc.h"
#include "base/json.h"
#include "base/text.h"
#include "router/audit.h"

#define MODEL_SHOWN_MAX 200

static void describe(json_t *object, const struct violation *v)
{
	audit_set_text(object, "reason", v->reason);
	audit_set_text(object, "field", *v->path ? v->path : NULL);
	audit_set_text(object, "url", v->url);
	audit_set_text(object, "message", v->message);
}

static json_t *new_event(const struct call *call, const struct verdict *verdict)
{
	json_t *event = exchange_event(call->x, "inference", verdict);
	uint64_t budget = call->x->service->model.tokens;

	if (call->model)
		json_object_set_new(
			event, "model",
			json_from_bytes(call->model, strnlen(call->model, MODEL_SHOWN_MAX)));
	if (budget) {
		audit_set_number(event, "budget", budget);
		audit_set_number(event, "spent", call->ledger->spent);
	}
	return event;
}

/* The client may be speaking to one of the guests. A malformed request has no path to tell by. */
static const struct provider *provider_spoken(const struct exchange *x)
{
	const struct provider *own = provider_of(x->service->kind);
	struct route_match match;

	if (!x->request.method || x->request.path.sent.len == 0 || x->request.path.strict.len == 0)
		return own;
	match = provider_route(own, x->request.method, x->request.path.strict.data);
	free(match.name);
	return match.provider;
}

void model_answer(struct exchange *x, unsigned status, const char *reason, const struct buf *text)
{
	AUTO_BUF struct buf quoted = { 0 }, body = { 0 };

	jdoc_quote(&quoted, text->data, text->len);
	provider_spoken(x)->error(&body, status, reason, quoted.data);
	exchange_answer(x, status, "application/json", body.data, body.len);
	if (status < 500)
		fields_add(&x->response.fields, "x-should-retry", "false");
}

static void deny(struct call *call, unsigned status, const struct violation *v)
{
	struct exchange *x = call->x;
	json_t *event = new_event(
		call, &(struct verdict){ .reason = v->reason, .rule = v->rule ?: "default" });
	AUTO_BUF struct buf text = { 0 };

	describe(event, v);
	audit_set_number(event, "status", status);
	denial_record(event);

	buf_printf(&text, "agentrun: [service %s] refuses %s", x->service->name,
		   *v->path ? v->path : "this request");
	if (v->url)
		buf_printf(&text, " (%s)", v->url);
	buf_printf(&text, ": %s", v->message);
	model_answer(x, status, v->reason, &text);
}

void call_refuse(struct call *call, unsigned status, const char *reason, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	AUTO_FREE char *text = xvasprintf(format, args);
	va_end(args);

	AUTO_FREE char *message = text_escape(text, strnlen(text, CHECK_TEXT_MAX));
	deny(call, status, &(struct violation){ .reason = reason, .path = "", .message = message });
}

/* Not 403, which coding agents take for a lapsed login. */
void call_refuse_checked(struct call *call)
{
	deny(call, 400, &call->check.violations[0]);
}

static void describe_changes(json_t *event, const struct check *check)
{
	json_t *list = json_array();

	for (size_t i = 0; i < check->n_violations; i++) {
		json_t *entry = json_object();

		describe(entry, &check->violations[i]);
		json_array_append_new(list, entry);
	}
	audit_set_text(event, "decision", "rewrite");
	describe(event, &check->violations[0]);
	json_object_set_new(event, "changes", list);
	audit_set_number(event, "changed", check->n_changes);
}

void call_record(struct call *call, const struct usage *usage, const char *error)
{
	json_t *event = new_event(call, &call->x->verdict), *counts = json_object();

	if (call->check.n_changes > 0)
		describe_changes(event, &call->check);
	audit_set_text(event, "served_model", call->meter.model);
	if (call->status)
		audit_set_number(event, "status", call->status);
	audit_set_number(counts, "input_tokens", usage->input);
	audit_set_number(counts, "cached_tokens", usage->cached);
	audit_set_number(counts, "output_tokens", usage->output);
	audit_set_number(counts, "total_tokens", usage->total);
	json_object_set_new(event, "usage", counts);
	if (usage->estimated)
		json_object_set_new(event, "estimated", json_true());
	audit_set_text(event, "error", error);
	audit_record(event, NULL);
}
