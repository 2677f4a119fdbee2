/* How the agent reaches its model: by a sign-in that `login` kept, or else by a key. */
#pragma once

#include "cli/pair/session.h"

/* STATE/logins/AGENT.json, or AGENT.NAME.json for a named account; to be freed. Makes the folder.
 */
MUST_CHECK int model_sign_in_path(const struct agent *agent, const struct agent_account *account,
				  char **path, struct error *err);

/* Starts the session's policy with the agent's, and with each sign-in that there is. */
MUST_CHECK int model_choose(struct session *s, struct error *err);

/* Once the policy is resolved: fails with advice if the agent would have no way to its model. */
MUST_CHECK int model_check(const struct session *s, struct error *err);

static inline bool model_is_service(const struct service *service)
{
	return service->kind != SERVICE_HTTP && service->kind != SERVICE_MCP;
}
