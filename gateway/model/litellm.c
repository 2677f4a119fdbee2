/*
 * LiteLLM has the provider search for a client's tool named web_search, which any other server
 * leaves to the client. A service's `upstream` is taken for LiteLLM, and a vendor's host is not.
 * Any other host shows what it is only in its replies.
 */
#include "base/text.h"
#include "gateway/model/call.h"
#include "policy/decide/model_hosts.h"
#include "router/audit.h"
#include "router/sniff/unguarded.h"

static bool is_vendor(const struct exchange *x)
{
	return x->target.name && model_host_is_known(x->target.name);
}

bool litellm_is_likely(const struct call *call)
{
	return call->x->service->upstream.url || call->ledger->is_litellm;
}

void litellm_note_doubt(const struct call *call)
{
	const struct exchange *x = call->x;
	const struct buf *path = &x->request.path.strict;
	json_t *event;

	if (!call->check.doubtful_tool || is_vendor(x))
		return;
	event = unguarded_event(&x->target, service_kinds[x->service->kind], path->data, path->len);
	if (!event)
		return;
	audit_set_text(event, "service", x->service->name);
	audit_set_text(event, "tool", call->check.doubtful_tool);
	audit_record(event, NULL);
}

void litellm_learn(struct call *call)
{
	const struct fields *fields = &call->x->response.fields;

	for (size_t i = 0; i < fields->n && !call->ledger->is_litellm; i++)
		call->ledger->is_litellm = text_after_nocase(field_name(fields, i), "x-litellm-");
	if (call->ledger->is_litellm && call->check.doubtful_tool)
		call_refuse(call, 400, REASON_HOSTED,
			    "the server proved to be LiteLLM, which takes a tool named %s for the "
			    "provider's own search, so its reply is withheld; rename the tool",
			    call->check.doubtful_tool);
}
