#include "gateway/exchange/hooks.h"

#include "gateway/exchange/approver.h"
#include "gateway/mcp/mcp_guard.h"
#include "gateway/model/model_guard.h"
#include "gateway/recording/recording.h"

/* The guard of each kind of service. It comes first. */
static const struct exchange_hook *const guards[SERVICE_MCP + 1] = {
	[SERVICE_OPENAI] = &model_guard,
	[SERVICE_ANTHROPIC] = &model_guard,
	[SERVICE_GEMINI] = &model_guard,
	[SERVICE_MCP] = &mcp_guard,
};

/* Those for services of any kind. At most one of the last two takes part. */
static const struct exchange_hook *const others[] = {
	&unguarded_model_hook, &approver_hook, &recorder_hook, &player_hook, NULL,
};

int hooks_select(const struct exchange *x,
		 const struct exchange_hook *out[static EXCHANGE_HOOKS_MAX])
{
	const struct exchange_hook *guard = guards[x->service->kind];
	int n = 0;

	if (guard)
		out[n++] = guard;
	else if (x->service->kind != SERVICE_HTTP)
		return -1;
	for (const struct exchange_hook *const *hook = others; *hook; hook++)
		if (!(*hook)->wanted || (*hook)->wanted(x))
			out[n++] = *hook;
	return n;
}
