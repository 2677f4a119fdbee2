/* Judges a request, runs its hooks, records it and hands it to its origin. */
#include <string.h>

#include "base/alloc.h"
#include "gateway/exchange/exchange.h"
#include "gateway/exchange/private.h"
#include "gateway/exchange/upstream.h"
#include "router/relay/flow.h"
#include "router/router.h"
#include "router/sniff/name_check.h"
#include "router/upstream/dial.h"

/* With this much of a body awaiting the origin, the client waits. */
#define UPLOAD_BACKLOG 32768
/* A larger buffer is not kept for the next request. */
#define UPLOAD_KEPT (256u << 10)

const struct service unnamed_service = { .client_auth = CLIENT_AUTH_PASS };

static uint64_t last_id;
static size_t held_total;

struct exchange *exchange_new(struct flow *flow, const struct exchange_downstream *downstream,
			      void *arg)
{
	struct exchange *x = xmalloc(sizeof(*x));
	struct exchange_private *private = xmalloc(sizeof(*private));

	*private = (struct exchange_private){ .flow = flow, .downstream = downstream, .arg = arg };
	*x = (struct exchange){ .flow = flow->id, .target = flow->target, .private = private };
	return x;
}

void exchange_wake(struct exchange *x)
{
	x->private->downstream->wake(x->private->arg);
}

static void enter(struct exchange *x, enum exchange_phase phase)
{
	x->private->state.phase = phase;
	x->private->state.next = 0;
}

static void refuse(struct exchange *x, unsigned status, const char *reason, const char *why)
{
	struct verdict verdict = router_refusal(reason);

	exchange_refuse(x, status, &verdict, why);
}

/* The policy may have changed since the client connected, so the connection is judged again. */
static struct verdict begin_request(struct exchange *x)
{
	struct verdict verdict =
		decide_connect(router.policy, &x->target,
			       x->target.name ? NULL : host_addresses_near(&x->target.addr));

	x->id = ++last_id;
	x->policy = policy_hold(router.policy);
	x->service = verdict.service ?: verdict.allow && record_mode.mode ? &unnamed_service : NULL;
	x->verdict = verdict;
	x->origin = upstream_origin;
	x->private->state.upstream = verdict.upstream;
	enter(x, PHASE_REQUEST);
	return verdict;
}

/* Whether the request's host is that of its connection. The port is ignored. */
static bool names_target(const char *authority, const struct target *target)
{
	bool bracketed = *authority == '[';
	const char *host = authority + bracketed;
	size_t len = strcspn(host, bracketed ? "]" : ":");
	char text[NAME_TEXT_MAX];
	struct addr addr;

	if (!*authority)
		return true;
	if (strchr(authority, '@') || len >= sizeof(text))
		return false;
	if (target->name)
		return name_normalise(host, len, text) && strcmp(text, target->name) == 0;
	*(char *)mempcpy(text, host, len) = '\0';
	return addr_parse(text, &addr) && addr_equal(&addr, &target->addr);
}

static void refuse_host(struct exchange *x)
{
	struct verdict verdict =
		name_check_verdict(&x->target, buf_str(&x->request.authority), REASON_HOST);

	exchange_refuse(x, 403, &verdict, "the request names another host than its connection");
}

static void judge(struct exchange *x)
{
	struct exchange_state *state = &x->private->state;
	struct request *request = &x->request;
	bool one_method = scrub_request(request, x->service);
	const char *barred;

	if (x->service != &unnamed_service)
		x->verdict = decide_request(x->service,
					    request->websocket ? METHOD_WEBSOCKET : request->method,
					    &request->path);
	if (!names_target(buf_str(&request->authority), &x->target))
		refuse_host(x);
	else if (request->websocket && (barred = service_bars_method(x->service, METHOD_WEBSOCKET)))
		refuse(x, 426, REASON_NOT_ALLOWED, barred); /* at 426, clients fall back */
	else if (!x->verdict.allow)
		exchange_refuse(x, 403, &x->verdict, NULL);
	else if (!one_method)
		refuse(x, 403, REASON_MALFORMED, "the request overrides its own method");
	else if ((barred = service_bars_method(x->service, request->method)))
		refuse(x, 403, REASON_NOT_ALLOWED, barred);
	else if ((state->n_hooks = hooks_select(x, state->hooks)) < 0)
		refuse(x, 403, REASON_NOT_ALLOWED, "there is no guard for this kind of service");
}

void exchange_begin(struct exchange *x)
{
	struct verdict verdict = begin_request(x);

	x->upload_done = x->request.length == 0;
	if (x->service) {
		judge(x);
		return;
	}
	buf_truncate(&x->request.query, 0);
	if (verdict.allow)
		refuse(x, 403, REASON_NOT_ALLOWED, "the policy has changed; connect again");
	else
		exchange_refuse(x, 403, &verdict, NULL);
}

void exchange_reject(struct exchange *x, unsigned status, const char *reason, const char *why)
{
	if (x->private->state.phase == PHASE_IDLE) {
		begin_request(x);
		buf_truncate(&x->request.query, 0); /* it has not been scrubbed */
	}
	refuse(x, status, reason, why);
}

static void refuse_body(struct exchange *x)
{
	AUTO_FREE char *why = xasprintf("the body is larger than the %zu bytes that can be checked",
					x->private->state.hold_max);

	refuse(x, 413, REASON_TOO_LARGE, why);
}

void exchange_hold_body(struct exchange *x, size_t max)
{
	struct exchange_state *state = &x->private->state;

	state->hold_max = state->holds_body ? MIN(state->hold_max, max) : max;
	state->holds_body = true;
}

void exchange_hold_plain_body(struct exchange *x, size_t max)
{
	exchange_hold_body(x, max);
	x->private->state.decodes_body = true;
}

void exchange_pause(struct exchange *x)
{
	x->private->state.paused = true;
}

void exchange_resume(struct exchange *x)
{
	x->private->state.paused = false;
	exchange_wake(x);
}

bool exchange_wants_upload(const struct exchange *x)
{
	enum exchange_phase phase = x->private->state.phase;

	return !x->upload_done && (phase == PHASE_HOLDING ||
				   (phase == PHASE_ORIGIN && x->upload.len < UPLOAD_BACKLOG));
}

static void show_upload(struct exchange *x, const char *data, size_t len)
{
	struct exchange_state *state = &x->private->state;

	for (int i = 0; i < state->n_hooks && len > 0 && !x->request.websocket; i++)
		if (state->hooks[i]->upload)
			state->hooks[i]->upload(x, &state->hook_states[i], data, len);
}

void exchange_upload(struct exchange *x, const char *data, size_t len)
{
	struct exchange_state *state = &x->private->state;

	if (state->phase == PHASE_ORIGIN) {
		show_upload(x, data, len);
		buf_add(&x->upload, data, len);
	} else if (state->phase != PHASE_HOLDING) {
		return;
	} else if (len > state->hold_max - state->held) {
		refuse_body(x);
	} else if (len > EXCHANGE_HELD_MAX - held_total) {
		refuse(x, 503, REASON_OVERLOAD,
		       "too many large requests are being checked at once");
	} else {
		buf_add(&x->upload, data, len);
		state->held += len;
		held_total += len;
	}
}

/* The decoded body replaces the held one, and so counts against the same limits. */
static void decode_with(struct exchange *x, struct decompressor *decompressor)
{
	struct exchange_state *state = &x->private->state;
	struct cursor piece;
	bool sound = true;

	decompress_add(decompressor, x->upload.data, x->upload.len);
	buf_truncate(&x->upload, 0);
	held_total -= state->held;
	state->held = 0;
	while (state->phase == PHASE_HOLDING && decompress_busy(decompressor) &&
	       (sound = decompress_next(decompressor, &piece)))
		exchange_upload(x, (const char *)piece.at, cursor_left(&piece));
	if (state->phase == PHASE_HOLDING && (!sound || !decompress_complete(decompressor)))
		refuse(x, 400, REASON_MALFORMED, "the compressed body is damaged or cut short");
}

static void decode_body(struct exchange *x)
{
	struct fields *fields = &x->request.fields;
	const char *encoding = fields_encoding(fields);
	struct decompressor *decompressor = encoding ? decompress_new(encoding) : NULL;

	if (decompressor)
		decode_with(x, decompressor);
	else if (encoding)
		refuse(x, 415, REASON_MALFORMED,
		       "its Content-Encoding must be one of gzip, deflate and zstd");
	decompress_free(decompressor);
	fields_remove_like(fields, (const char *const[]){ "Content-Encoding", NULL });
}

static bool step_holding(struct exchange *x)
{
	if (!x->upload_done)
		return false;
	if (x->private->state.decodes_body)
		decode_body(x);
	if (x->private->state.phase == PHASE_HOLDING)
		enter(x, PHASE_BODY);
	return true;
}

static void on_recorded(void *arg)
{
	struct exchange *x = arg;

	if (x->private->state.phase == PHASE_RECORDING)
		enter(x, PHASE_RECORDED);
	exchange_wake(x);
}

static void record(struct exchange *x)
{
	struct exchange_state *state = &x->private->state;
	json_t *event;

	if (x->origin->remote && !x->request.tls && service_needs_tls(x->service)) {
		refuse(x, 403, REASON_CLEARTEXT, "this service has a credential; use https://");
		return;
	}
	event = exchange_event(x, "http", &x->verdict);
	if (state->notes)
		json_object_update(event, state->notes);
	state->record = (struct audit_wait){ .recorded = on_recorded, .arg = x };
	audit_record(event, &state->record);
	enter(x, PHASE_RECORDING);
}

bool exchange_redacts(const struct exchange *x)
{
	const struct credential *credential = x->private->state.credential;

	return credential && credential->secrets.n > 0;
}

static void start_origin(struct exchange *x)
{
	struct exchange_state *state = &x->private->state;

	if (x->read_response || exchange_redacts(x)) {
		fields_set(&x->request.fields, "Accept-Encoding", "identity");
		fields_remove(&x->request.fields, "Sec-WebSocket-Extensions");
	}
	if (exchange_redacts(x))
		range_widen(&state->range, &x->request, redact_margin(&state->credential->secrets));
	enter(x, PHASE_ORIGIN);
	state->origin_started = true;
	show_upload(x, x->upload.data, x->upload.len);
}

static void on_credential(struct credential *credential, void *arg)
{
	struct exchange *x = arg;

	x->private->state.credential = credential;
	exchange_wake(x);
}

static void fetch_credential(struct exchange *x)
{
	struct exchange_state *state = &x->private->state;

	router_note_waiting(&state->waiting, true);
	if (!x->origin->remote || !service_header(x->service, 0)) {
		start_origin(x);
		return;
	}
	state->credential_wait = (struct credential_wait){ .arrived = on_credential, .arg = x };
	state->credential = credential_get(x->service->name, &state->credential_wait);
	enter(x, PHASE_CREDENTIAL);
}

static const char *credential_fault(const struct credential *credential)
{
	for (size_t i = 0; i < credential->values.n; i++)
		if (sigv4_is_key(credential->values.v[i]) &&
		    !sigv4_key_is_whole(credential->values.v[i]))
			return "the service's secret must read KEY_ID:SECRET_KEY[:SESSION_TOKEN]";
	return credential->error;
}

static bool step_credential(struct exchange *x)
{
	const struct credential *credential = x->private->state.credential;

	if (!credential)
		return false;
	if (credential_fault(credential))
		exchange_fail(x, 502, credential_fault(credential));
	else
		start_origin(x);
	return true;
}

static void leave_hooks(struct exchange *x)
{
	struct exchange_state *state = &x->private->state;

	if (state->phase == PHASE_RECORDED) {
		fetch_credential(x);
	} else if (state->phase == PHASE_BODY) {
		x->request.length = x->upload.len;
		x->request.has_body |= x->upload.len > 0;
		record(x);
	} else if (!state->holds_body) {
		record(x);
	} else if (x->request.length != LENGTH_UNKNOWN && x->request.length > state->hold_max) {
		refuse_body(x);
	} else {
		enter(x, PHASE_HOLDING);
	}
}

static void step_hooks(struct exchange *x)
{
	struct exchange_state *state = &x->private->state;
	const struct exchange_hook *hook;
	void (*call)(struct exchange *, void **);

	if (state->next == state->n_hooks) {
		leave_hooks(x);
		return;
	}
	hook = state->hooks[state->next++];
	state->reached = MAX(state->reached, state->next);
	call = state->phase == PHASE_REQUEST ? hook->request :
	       state->phase == PHASE_BODY    ? hook->body :
					       hook->recorded;
	if (call)
		call(x, &state->hook_states[state->next - 1]);
}

static void restart_origin(struct exchange *x)
{
	if (x->origin->release)
		x->origin->release(x);
	x->origin_state = NULL;
	x->private->state.origin_ended = false;
	x->request.length = x->upload.len;
	x->response.status = 0;
	fields_clear(&x->response.fields);
	enter(x, PHASE_ORIGIN);
}

bool exchange_step(struct exchange *x)
{
	const struct exchange_state *state = &x->private->state;

	if (state->paused && state->phase != PHASE_ANSWERING)
		return false;
	switch (state->phase) {
	case PHASE_REQUEST:
	case PHASE_BODY:
	case PHASE_RECORDED:
		step_hooks(x);
		return true;
	case PHASE_HOLDING:
		return step_holding(x);
	case PHASE_CREDENTIAL:
		return step_credential(x);
	case PHASE_ORIGIN:
		return exchange_step_response(x) || (!state->origin_ended && x->origin->step(x));
	case PHASE_RETRYING:
		restart_origin(x);
		return true;
	case PHASE_ANSWERING:
		return exchange_step_answer(x);
	default:
		return false;
	}
}

bool exchange_outlives(const struct exchange *x)
{
	return x->outlive && x->upload_done && x->private->state.phase == PHASE_ORIGIN;
}

enum exchange_outcome exchange_outcome(const struct exchange *x)
{
	enum exchange_phase phase = x->private->state.phase;

	if (phase == PHASE_BROKEN)
		return EXCHANGE_BROKEN;
	return phase == PHASE_COMPLETE ? EXCHANGE_COMPLETE : EXCHANGE_RUNNING;
}

static void release_state(struct exchange_state *state)
{
	router_note_waiting(&state->waiting, false);
	audit_cancel(&state->record);
	credential_cancel(&state->credential_wait);
	credential_release(state->credential);
	held_total -= state->held;
	for (int i = 0; i < state->n_hooks; i++)
		buf_free(&state->pieces[i]);
	json_decref(state->notes);
	decompress_free(state->decompressor);
	buf_free(&state->frames.control);
	buf_free(&state->answer);
	free(state->error);
	*state = (struct exchange_state){ 0 };
}

static void clear_messages(struct exchange *x)
{
	x->request.method = NULL;
	x->request.websocket = false;
	buf_truncate(&x->request.authority, 0);
	buf_truncate(&x->request.path.sent, 0);
	buf_truncate(&x->request.query, 0);
	fields_clear(&x->request.fields);
	x->response.status = 0;
	fields_clear(&x->response.fields);
	buf_truncate(&x->upload, 0);
	if (x->upload.size > UPLOAD_KEPT)
		buf_free(&x->upload);
}

void exchange_finish(struct exchange *x, const char *why)
{
	struct exchange_state *state = &x->private->state;

	if (state->phase == PHASE_IDLE)
		return;
	if (state->error || state->phase == PHASE_COMPLETE)
		why = state->error;
	enter(x, PHASE_BROKEN); /* nothing that a hook does now has an effect */
	if (state->origin_started && x->origin->release)
		x->origin->release(x);
	for (int i = state->reached; i-- > 0;)
		if (state->hooks[i]->end)
			state->hooks[i]->end(x, &state->hook_states[i], why);
	release_state(state);
	clear_messages(x);
	x->private->redactor.held = 0;
	x->upload_done = x->read_response = x->outlive = false;
	x->origin_state = NULL;
	x->service = NULL;
	policy_free((struct policy *)take_ptr(x->policy));
}

void exchange_free(struct exchange *x)
{
	buf_free(&x->request.authority);
	url_path_free(&x->request.path);
	buf_free(&x->request.query);
	fields_free(&x->request.fields);
	fields_free(&x->response.fields);
	buf_free(&x->upload);
	buf_free(&x->private->redactor.text);
	free(x->private);
	free(x);
}
