/* agentrun policy set */
#include <string.h>

#include "base/io.h"
#include "cli/output.h"
#include "cli/policy.h"
#include "cli/remote.h"

int policy_cmd_set(struct invocation *call, struct error *err)
{
	AUTO_FREE char *text = policy_format(policy_settings.policy);
	AUTO_CLOSE int file = memory_file("policy", text, strlen(text));
	AUTO_REMOTE struct agentrun_sandbox *sandbox = NULL;
	AUTO_JSON json_t *answer = NULL;
	int r = file < 0 ? fail_errno(err, "cannot hand the policy over") :
			   remote_open(call->operands[0], &sandbox, err);

	r = r	  ?:
		    sandbox_ask(sandbox, json_pack("{ss}", "request", "policy"), file, -1, &answer,
				err);
	if (r < 0)
		return r;
	if (policy_settings.json)
		command_print_json_line(take_ptr(answer));
	else
		printf("%s (%s)\n", answer_text(answer, "egress_hash"),
		       answer_text(answer, "change"));
	return 0;
}
