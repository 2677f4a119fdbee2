#include "gateway/exchange/exchange.h"

/* The hooks that follow the service's guard, in order. */
static const struct exchange_hook *const others[] = {
	&unguarded_model_hook, &approver_hook, &recorder_hook, &player_hook, NULL,
};
_Static_assert(ARRAY_LEN(others) <= EXCHANGE_HOOKS_MAX, "no room for a guard and these");

int hooks_select(const struct exchange *x,
		 const struct exchange_hook *out[static EXCHANGE_HOOKS_MAX])
{
	int n = 0;

	if (service_is_model(x->service))
		out[n++] = &model_guard;
	else if (x->service->kind == SERVICE_MCP)
		out[n++] = &mcp_guard;
	else if (x->service->kind != SERVICE_HTTP)
		return -1;
	for (const struct exchange_hook *const *hook = others; *hook; hook++)
		if (!(*hook)->wanted || (*hook)->wanted(x))
			out[n++] = *hook;
	return n;
}
