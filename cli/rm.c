/* agentrun rm */
#include "cli/command.h"
#include "cli/output.h"
#include "overlay/changes/run_files.h"

static int remove_one(const struct state *state, const char *what, struct error *err)
{
	struct run run = RUN_INIT;
	int r = run_find(&run, state, what, err);

	if (r == 0 && run_status(&run) == RUN_LIVE)
		r = fail(err, EBUSY, "run %s is live: end it first, with agentrun stop %s", run.id,
			 run.id);
	r = r ?: run_remove(state, &run, err);
	run_close(&run);
	return r;
}

static int remove_each(struct invocation *call, struct error *err)
{
	int status = 0;

	for (char **what = call->operands; *what; what++)
		status |= command_status(remove_one(&call->state, *what, err), err);
	return status;
}

const struct command cmd_rm = {
	"rm",
	"RUN...",
	"Removes runs that have ended, with their files and their records.",
	remove_each,
	.operands = { 1, MANY },
	.takes = "one run or more",
	.state = STATE_EXISTING,
};
