#include "gateway/exchange/exchange.h"
#include "gateway/git/guard.h"

/* The hooks that follow the service's guard, in order. */
static const struct exchange_hook *const others[] = {
	&unguarded_model_hook, &approver_hook, &recorder_hook, &player_hook, NULL,
};
_Static_assert(ARRAY_LEN(others) < EXCHANGE_HOOKS_MAX, "no room for two guards and these");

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
	/* Only a service of kind http has these two. */
	if (push_guard.wanted(x))
		out[n++] = &push_guard;
	if (graphql_guard.wanted(x))
		out[n++] = &graphql_guard;
	for (const struct exchange_hook *const *hook = others; *hook; hook++)
		if (!(*hook)->wanted || (*hook)->wanted(x))
			out[n++] = *hook;
	return n;
}
