/*
 * A stream of chat completions has usage only if `stream_options` asks for it, and strict servers
 * refuse that key. No list of hosts can say which do, so each model's first streams find out: one
 * that is refused goes again as the client wrote it.
 */
#include "gateway/model/call.h"
#include "router/relay/flow.h"

static const char *model_of(const struct call *call)
{
	return call->model ?: "";
}

void stream_options_add(struct call *call, struct jdoc *doc)
{
	struct jnode *options = jnode_get(doc->root, "stream_options");

	if (jnode_type(jnode_get(doc->root, "stream")) != J_TRUE ||
	    jnode_type(jnode_get(options, "include_usage")) == J_TRUE ||
	    issued_has(&call->ledger->without_options, ISSUED_ID, model_of(call)))
		return;
	if (!issued_has(&call->ledger->with_options, ISSUED_ID, model_of(call)))
		jdoc_write(doc, doc->root, &call->plain_body);
	if (jnode_type(options) == J_OBJECT)
		jdoc_set(doc, options, "include_usage", "true");
	else
		jdoc_set(doc, doc->root, "stream_options", "{\"include_usage\":true}");
	call->meter.hide_usage = true;
}

bool stream_options_withdraw(struct call *call)
{
	struct exchange *x = call->x;

	if (!call->plain_body.data || (x->response.status != 400 && x->response.status != 422))
		return false;
	buf_free(&x->upload);
	x->upload = call->plain_body;
	call->plain_body = (struct buf){ 0 };
	call->meter.hide_usage = false;
	call->retried = true;
	return true;
}

void stream_options_settle(struct call *call, bool succeeded)
{
	/* A replay never sees the refusal, so its requests would differ from the recorded ones. */
	if (succeeded && call->retried && !record_mode.mode)
		issued_add(&call->ledger->without_options, ISSUED_ID, model_of(call));
	else if (succeeded && call->plain_body.data)
		issued_add(&call->ledger->with_options, ISSUED_ID, model_of(call));
	buf_free(&call->plain_body);
}
