/* Runs a request's hooks, records it and hands it to its origin. */
#include <string.h>

#include "base/alloc.h"
#include "gateway/exchange/exchange.h"
#include "gateway/exchange/private.h"
#include "gateway/exchange/upstream.h"
#include "router/relay/flow.h"
#include "router/router.h"

/* A larger buffer is not kept for the next request. */
#define UPLOAD_KEPT (256u << 10)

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

void exchange_enter(struct exchange *x, enum exchange_phase phase)
{
	x->private->state.phase = phase;
	x->private->state.next = 0;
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

static void on_recorded(void *arg)
{
	struct exchange *x = arg;

	if (x->private->state.phase == PHASE_RECORDING)
		exchange_enter(x, PHASE_RECORDED);
	exchange_wake(x);
}

static void record(struct exchange *x)
{
	struct exchange_state *state = &x->private->state;

	if (x->origin->remote && !x->request.tls && service_needs_tls(x->service)) {
		exchange_refuse_for(x, 403, REASON_CLEARTEXT,
				    "this service has a credential; use https://");
		return;
	}
	state->record = (struct audit_wait){ .recorded = on_recorded, .arg = x };
	exchange_record_request(x, &state->record);
	exchange_enter(x, PHASE_RECORDING);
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
		grpc_decline_compression(&x->request.fields);
	}
	if (exchange_redacts(x))
		range_widen(&state->range, &x->request, redact_margin(&state->credential->secrets));
	exchange_enter(x, PHASE_ORIGIN);
	state->origin_started = true;
	exchange_show_upload(x, x->upload.data, x->upload.len);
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
	exchange_enter(x, PHASE_CREDENTIAL);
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
		if (x->upload_done)
			x->request.length = x->upload.len;
		x->request.has_body |= x->upload.len > 0;
		record(x);
	} else if (!state->holds_body && !state->hold_start) {
		record(x);
	} else {
		exchange_start_holding(x);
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
	x->origin = upstream_origin;
	x->origin_state = NULL;
	x->private->state.origin_ended = false;
	x->request.length = x->upload.len;
	x->response.status = 0;
	fields_clear(&x->response.fields);
	exchange_enter(x, PHASE_ORIGIN);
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
		return exchange_step_holding(x);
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
	exchange_release_held(state);
	for (int i = 0; i < state->n_hooks; i++)
		buf_free(&state->pieces[i]);
	json_decref(state->notes);
	decompress_free(state->decompressor);
	grpc_unpack_free(state->unpacker);
	buf_free(&state->frames.control);
	buf_free(&state->answer);
	free(state->error);
	*state = (struct exchange_state){ 0 };
}

static void clear_messages(struct exchange *x)
{
	request_clear(&x->request);
	fields_clear(&x->response.trailers);
	x->response.wire = NULL;
	x->response.is_reset = false;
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
	exchange_enter(x, PHASE_BROKEN); /* nothing that a hook does now has an effect */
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
	request_free(&x->request);
	fields_free(&x->response.fields);
	fields_free(&x->response.trailers);
	buf_free(&x->upload);
	buf_free(&x->private->redactor.text);
	free(x->private);
	free(x);
}
