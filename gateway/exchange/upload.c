/* A request's body: streamed to the origin, or held for the hooks. */
#include "base/alloc.h"
#include "gateway/exchange/private.h"
#include "router/router.h"

static size_t held_total;

static void refuse_body(struct exchange *x)
{
	AUTO_FREE char *why = xasprintf("the body is larger than the %zu bytes that can be checked",
					x->private->state.hold_max);

	exchange_refuse_for(x, 413, REASON_TOO_LARGE, why);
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

void exchange_hold_start(struct exchange *x, size_t len)
{
	x->private->state.hold_start = len;
}

void exchange_drain_first(struct exchange *x)
{
	x->private->state.drains = true;
}

static bool holds_enough(const struct exchange *x)
{
	const struct exchange_state *state = &x->private->state;

	return x->upload_done || (!state->holds_body && x->upload.len >= state->hold_start);
}

bool exchange_wants_upload(const struct exchange *x)
{
	const struct exchange_state *state = &x->private->state;

	if (x->upload_done)
		return false;
	if (state->phase == PHASE_ANSWERING)
		return state->drains;
	if (state->phase == PHASE_HOLDING)
		return !holds_enough(x);
	return state->phase == PHASE_ORIGIN && x->upload.len < EXCHANGE_UPLOAD_BACKLOG;
}

void exchange_show_upload(struct exchange *x, const char *data, size_t len)
{
	struct exchange_state *state = &x->private->state;

	for (int i = 0; i < state->n_hooks && len > 0 && x->response.status != STATUS_WEBSOCKET;
	     i++)
		if (state->hooks[i]->upload)
			state->hooks[i]->upload(x, &state->hook_states[i], data, len);
}

void exchange_upload(struct exchange *x, const char *data, size_t len)
{
	struct exchange_state *state = &x->private->state;

	if (state->phase == PHASE_ORIGIN) {
		exchange_show_upload(x, data, len);
		buf_add(&x->upload, data, len);
	} else if (state->phase != PHASE_HOLDING) {
		return;
	} else if (state->holds_body && len > state->hold_max - state->held) {
		refuse_body(x);
	} else if (len > EXCHANGE_HELD_MAX - held_total) {
		exchange_refuse_for(x, 503, REASON_OVERLOAD,
				    "too many large requests are being checked at once");
	} else {
		buf_add(&x->upload, data, len);
		state->held += len;
		held_total += len;
	}
}

void exchange_end_upload(struct exchange *x, const struct fields *trailers)
{
	/* A server may merge them into the head, which has been judged without them. */
	if (exchange_is_observed(x))
		fields_add_all(&x->request.trailers, trailers);
	x->upload_done = true;
}

void exchange_start_holding(struct exchange *x)
{
	if (x->private->state.holds_body && x->request.length != LENGTH_UNKNOWN &&
	    x->request.length > x->private->state.hold_max)
		refuse_body(x);
	else
		exchange_enter(x, PHASE_HOLDING);
}

void exchange_release_held(struct exchange_state *state)
{
	held_total -= state->held;
	state->held = 0;
}

/* The decoded body replaces the held one, and so counts against the same limits. */
static void decode_with(struct exchange *x, struct decompressor *decompressor)
{
	struct exchange_state *state = &x->private->state;
	struct cursor piece;
	bool sound = true;

	decompress_add(decompressor, x->upload.data, x->upload.len);
	buf_truncate(&x->upload, 0);
	exchange_release_held(state);
	while (state->phase == PHASE_HOLDING && decompress_busy(decompressor) &&
	       (sound = decompress_next(decompressor, &piece)))
		exchange_upload(x, (const char *)piece.at, cursor_left(&piece));
	if (state->phase == PHASE_HOLDING && (!sound || !decompress_complete(decompressor)))
		exchange_refuse_for(x, 400, REASON_MALFORMED,
				    "the compressed body is damaged or cut short");
}

static void decode_body(struct exchange *x)
{
	struct fields *fields = &x->request.fields;
	const char *encoding = fields_encoding(fields);
	struct decompressor *decompressor = encoding ? decompress_new(encoding) : NULL;

	if (decompressor)
		decode_with(x, decompressor);
	else if (encoding)
		exchange_refuse_for(x, 415, REASON_MALFORMED,
				    "its Content-Encoding must be one of gzip, deflate and zstd");
	decompress_free(decompressor);
	fields_remove_like(fields, (const char *const[]){ "Content-Encoding", NULL });
}

bool exchange_step_holding(struct exchange *x)
{
	if (!holds_enough(x))
		return false;
	if (x->private->state.decodes_body)
		decode_body(x);
	if (x->private->state.phase == PHASE_HOLDING)
		exchange_enter(x, PHASE_BODY);
	return true;
}
