/* Passes a response from its origin to the client: decodes it, redacts it, runs the hooks. */
#include <string.h>

#include "gateway/exchange/private.h"
#include "router/router.h"

static bool flowing(const struct exchange *x)
{
	return x->private->state.phase == PHASE_ORIGIN;
}

bool origin_congested(const struct exchange *x)
{
	const struct exchange_private *p = x->private;

	return !flowing(x) || p->state.paused || p->state.origin_ended ||
	       (p->state.decompressor && decompress_busy(p->state.decompressor)) ||
	       (p->state.unpacker && grpc_unpack_busy(p->state.unpacker)) ||
	       p->downstream->congested(p->arg);
}

/* The origin was asked for no encoding. One that is used all the same would hide a secret. */
static void start_decoding(struct exchange *x)
{
	struct response *response = &x->response;
	const char *encoding = fields_encoding(&response->fields);

	if (!encoding || !status_has_body(response->status) || response->length == 0 ||
	    strcmp(x->request.method, "HEAD") == 0)
		return;
	if (response->status != 206)
		x->private->state.decompressor = decompress_new(encoding);
	if (!x->private->state.decompressor) {
		exchange_fail(x, 502, "the response is in an encoding that cannot be checked");
		return;
	}
	fields_remove(&response->fields, "Content-Encoding");
	response->length = LENGTH_UNKNOWN;
}

static void start_unpacking(struct exchange *x)
{
	struct response *response = &x->response;

	if (response->length == 0 ||
	    !(x->private->state.unpacker = grpc_take_compression(&response->fields)))
		return;
	response->length = LENGTH_UNKNOWN;
	if (response->status == 206 || response->status == STATUS_WEBSOCKET)
		exchange_fail(x, 502, "the response is in an encoding that cannot be checked");
}

static bool is_retried(struct exchange *x)
{
	struct exchange_state *state = &x->private->state;

	for (int i = 0; i < state->n_hooks && x->origin->remote; i++) {
		if (state->hooks[i]->retry && state->hooks[i]->retry(x, &state->hook_states[i])) {
			state->phase = PHASE_RETRYING;
			exchange_wake(x);
			return true;
		}
	}
	return false;
}

static void redact_fields(struct exchange *x, struct fields *fields)
{
	redact_in_place(x->private->redactor.secrets, fields->text.data, fields->text.len);
	/* A session that our credential opened is a credential too. */
	if (x->service->client_auth == CLIENT_AUTH_DROP)
		fields_remove(fields, "Set-Cookie");
}

void origin_interim(struct exchange *x)
{
	struct exchange_private *p = x->private;
	struct exchange_state *state = &p->state;

	if (flowing(x) && exchange_is_observed(x) && p->downstream->interim) {
		for (int i = state->n_hooks; i-- > 0;)
			if (state->hooks[i]->interim)
				state->hooks[i]->interim(x, &state->hook_states[i]);
		p->downstream->interim(p->arg);
	}
	if (flowing(x)) {
		x->response.status = 0;
		fields_clear(&x->response.fields);
	}
}

void origin_head(struct exchange *x)
{
	struct exchange_private *p = x->private;
	struct exchange_state *state = &p->state;
	struct fields *fields = &x->response.fields;

	if (!flowing(x) || is_retried(x))
		return;
	exchange_record_response(x);
	if (x->origin->remote)
		upstream_restore_location(x);
	if (!exchange_is_observed(x))
		fields_remove(fields, "Alt-Svc"); /* it would send the client where it cannot go */
	if (state->credential && x->response.status == 401)
		credential_rejected(state->credential);
	if (exchange_redacts(x)) {
		p->redactor.secrets = &state->credential->secrets;
		state->is_grpc = grpc_is_call(&x->request, &x->response);
		redact_fields(x, fields);
		start_unpacking(x);
	}
	if (x->read_response || exchange_redacts(x))
		start_decoding(x);
	if (exchange_redacts(x) && x->response.status == 206 &&
	    !range_narrow(&state->range, &x->response))
		exchange_fail(x, 502, "the response is a part that cannot be checked for secrets");
	for (int i = state->n_hooks; i-- > 0 && flowing(x);)
		if (state->hooks[i]->response)
			state->hooks[i]->response(x, &state->hook_states[i]);
	if (!flowing(x))
		return;
	if (x->response.status == STATUS_WEBSOCKET) {
		x->upload_done = false;
		router_note_waiting(&state->waiting, false);
	}
	state->head_sent = true;
	p->downstream->head(p->arg);
}

static void pass_hooks(struct exchange *x, const char *data, size_t len, bool last)
{
	struct exchange_private *p = x->private;
	struct exchange_state *state = &p->state;

	for (int i = state->n_hooks; i-- > 0 && x->response.status != STATUS_WEBSOCKET;) {
		struct buf *out = &state->pieces[i];

		if (!state->hooks[i]->data)
			continue;
		buf_truncate(out, 0);
		if (len > 0)
			state->hooks[i]->data(x, &state->hook_states[i], data, len, out);
		if (last && flowing(x))
			state->hooks[i]->data(x, &state->hook_states[i], "", 0, out);
		data = out->data;
		len = out->len;
	}
	if (len > 0)
		p->downstream->data(data, len, p->arg);
}

static void pass_frames(struct exchange *x, struct cursor piece)
{
	struct exchange_private *p = x->private;
	AUTO_BUF struct buf out = { 0 };
	bool ok = redact_frames(&p->state.frames, &p->redactor, piece, &out);

	pass_hooks(x, out.data, out.len, false);
	if (!ok)
		exchange_fail(x, 502, "the upstream sent a WebSocket frame that cannot be checked");
}

static void pass(struct exchange *x, struct cursor piece, bool last)
{
	struct exchange_state *state = &x->private->state;

	if (exchange_redacts(x) && x->response.status == STATUS_WEBSOCKET) {
		pass_frames(x, piece);
		return;
	}
	if (state->is_grpc && !grpc_follow(&state->messages, piece)) {
		exchange_fail(x, 502, "a compressed gRPC message names no encoding");
		return;
	}
	/* Nothing of a whole message is held back: the client may wait for it before it goes on. */
	if (exchange_redacts(x))
		piece = redact_feed(&x->private->redactor, piece.at, cursor_left(&piece),
				    last || (state->is_grpc && state->messages.prefix_len == 0));
	piece = range_cut(&state->range, piece);
	pass_hooks(x, (const char *)piece.at, cursor_left(&piece), last);
}

/* Takes a piece that has no Content-Encoding. */
static void pass_decoded(struct exchange *x, struct cursor piece)
{
	if (x->private->state.unpacker)
		grpc_unpack_add(x->private->state.unpacker, piece);
	else
		pass(x, piece, false);
}

void origin_data(struct exchange *x, const char *data, size_t len)
{
	struct exchange_state *state = &x->private->state;

	if (!flowing(x))
		return;
	router_note_waiting(&state->waiting, false);
	if (state->decompressor)
		decompress_add(state->decompressor, data, len);
	else
		pass_decoded(x, cursor_of(data, len));
}

void origin_end(struct exchange *x)
{
	if (!flowing(x) ||
	    !(x->request.http2 || x->request.accepts_trailers || exchange_is_observed(x)))
		fields_clear(&x->response.trailers);
	else if (exchange_redacts(x))
		redact_fields(x, &x->response.trailers);
	x->private->state.origin_ended = true;
	exchange_wake(x);
}

static bool step_unpacking(struct exchange *x)
{
	struct exchange_private *p = x->private;
	struct cursor piece;
	const char *error;

	if (p->downstream->congested(p->arg))
		return false;
	error = grpc_unpack_next(p->state.unpacker, &piece);
	if (error)
		exchange_fail(x, 502, error);
	else if (cursor_left(&piece) > 0)
		pass(x, piece, false);
	return true;
}

bool exchange_step_response(struct exchange *x)
{
	struct exchange_private *p = x->private;
	struct decompressor *decompressor = p->state.decompressor;
	struct cursor piece;

	if (p->state.unpacker && grpc_unpack_busy(p->state.unpacker))
		return step_unpacking(x);
	if (decompressor && decompress_busy(decompressor)) {
		if (p->downstream->congested(p->arg))
			return false;
		if (decompress_next(decompressor, &piece))
			pass_decoded(x, piece);
		else
			exchange_fail(x, 502, "the compressed response is damaged");
		return true;
	}
	if (!p->state.origin_ended)
		return false;
	if ((decompressor && !decompress_complete(decompressor)) ||
	    (p->state.unpacker && !grpc_unpack_complete(p->state.unpacker)))
		exchange_fail(x, 502, "the compressed response is cut short");
	else
		pass(x, cursor_of("", 0), true);
	if (flowing(x))
		p->state.phase = PHASE_COMPLETE;
	return true;
}
