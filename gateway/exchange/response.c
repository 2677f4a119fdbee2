/* A response's way from its origin to the client: decoded, blanked, then past the hooks. */
#include <string.h>

#include "gateway/exchange/private.h"
#include "router/router.h"

static bool flowing(const struct exchange *x)
{
	return x->private->now.phase == PHASE_ORIGIN;
}

bool origin_congested(const struct exchange *x)
{
	const struct exchange_private *p = x->private;

	return !flowing(x) || p->now.paused || p->now.origin_ended ||
	       (p->now.decompressor && decompress_busy(p->now.decompressor)) ||
	       p->front->congested(p->arg);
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
		x->private->now.decompressor = decompress_new(encoding);
	if (!x->private->now.decompressor) {
		exchange_fail(x, 502, "the response is in an encoding that cannot be checked");
		return;
	}
	fields_remove(&response->fields, "Content-Encoding");
	response->length = LENGTH_UNKNOWN;
}

void origin_head(struct exchange *x)
{
	struct exchange_private *p = x->private;
	struct exchange_turn *now = &p->now;
	struct fields *fields = &x->response.fields;

	if (!flowing(x))
		return;
	exchange_record_response(x);
	fields_remove(fields, "Alt-Svc"); /* it would only send the client where it cannot go */
	if (now->credential && x->response.status == 401)
		credential_rejected(now->credential);
	if (exchange_blanks(x)) {
		p->redactor.secrets = &now->credential->blank;
		redact_in_place(p->redactor.secrets, fields->text.data, fields->text.len);
		/* A session that our credential opened is a credential too. */
		if (x->service->client_auth == CLIENT_AUTH_DROP)
			fields_remove(fields, "Set-Cookie");
	}
	if (x->read_response || exchange_blanks(x))
		start_decoding(x);
	if (exchange_blanks(x) && x->response.status == 206 &&
	    !range_narrow(&now->range, &x->response))
		exchange_fail(x, 502, "the response is a part that cannot be checked for secrets");
	for (int i = now->n_hooks; i-- > 0 && flowing(x);)
		if (now->hooks[i]->response)
			now->hooks[i]->response(x, &now->states[i]);
	if (!flowing(x))
		return;
	if (x->response.status == 101) {
		x->upload_done = false;
		router_note_waiting(&now->waiting, false);
	}
	now->head_sent = true;
	p->front->head(p->arg);
}

static void pass_hooks(struct exchange *x, const char *data, size_t len, bool last)
{
	struct exchange_private *p = x->private;
	struct exchange_turn *now = &p->now;

	for (int i = now->n_hooks; i-- > 0 && x->response.status != 101;) {
		struct buf *out = &now->pieces[i];

		if (!now->hooks[i]->data)
			continue;
		buf_truncate(out, 0);
		if (len > 0)
			now->hooks[i]->data(x, &now->states[i], data, len, out);
		if (last && flowing(x))
			now->hooks[i]->data(x, &now->states[i], "", 0, out);
		data = out->data;
		len = out->len;
	}
	if (len > 0)
		p->front->data(data, len, p->arg);
}

static void pass_frames(struct exchange *x, struct cursor piece)
{
	struct exchange_private *p = x->private;
	AUTO_BUF struct buf out = { 0 };
	bool ok = redact_frames(&p->now.frames, &p->redactor, piece, &out);

	pass_hooks(x, out.data, out.len, false);
	if (!ok)
		exchange_fail(x, 502, "the upstream sent a WebSocket frame that cannot be checked");
}

static void pass(struct exchange *x, struct cursor piece, bool last)
{
	if (exchange_blanks(x) && x->response.status == 101) {
		pass_frames(x, piece);
		return;
	}
	if (exchange_blanks(x))
		piece = redact_feed(&x->private->redactor, piece.at, cursor_left(&piece), last);
	piece = range_cut(&x->private->now.range, piece);
	pass_hooks(x, (const char *)piece.at, cursor_left(&piece), last);
}

void origin_data(struct exchange *x, const char *data, size_t len)
{
	struct exchange_turn *now = &x->private->now;

	if (!flowing(x))
		return;
	router_note_waiting(&now->waiting, false);
	if (now->decompressor)
		decompress_add(now->decompressor, data, len);
	else
		pass(x, cursor_of(data, len), false);
}

void origin_end(struct exchange *x)
{
	x->private->now.origin_ended = true;
	exchange_wake(x);
}

bool exchange_step_response(struct exchange *x)
{
	struct exchange_private *p = x->private;
	struct decompressor *decompressor = p->now.decompressor;
	struct cursor piece;

	if (decompressor && decompress_busy(decompressor)) {
		if (p->front->congested(p->arg))
			return false;
		if (decompress_next(decompressor, &piece))
			pass(x, piece, false);
		else
			exchange_fail(x, 502, "the compressed response is damaged");
		return true;
	}
	if (!p->now.origin_ended)
		return false;
	if (decompressor && !decompress_complete(decompressor))
		exchange_fail(x, 502, "the compressed response is cut short");
	else
		pass(x, cursor_of("", 0), true);
	if (flowing(x))
		p->now.phase = PHASE_COMPLETE;
	return true;
}
