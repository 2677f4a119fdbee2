/* agentrun stop and agentrun wait */
#include <limits.h>

#include "base/alloc.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/output.h"
#include "cli/remote.h"
#include "policy/parse/quantity.h"

static struct {
	int ms; /* of --timeout or --grace; negative if it was not given */
	bool json;
} settings = { .ms = -1 };

static int set_duration(const struct command_option *option, const char *value, struct error *err)
{
	uint64_t ms;

	if (quantity_parse_duration(value, &ms, err) < 0)
		return command_misuse(err, "--%s: %s", option->name, err->text);
	if (ms > INT_MAX)
		return command_misuse(err, "--%s may be 24 days at most", option->name);
	settings.ms = (int)ms;
	return 0;
}

/* Returns the run's exit status. */
static int await(struct agentrun_sandbox *sandbox, int timeout_ms, struct error *err)
{
	struct agentrun_result result;
	int status = agentrun_wait(sandbox, timeout_ms, &result, as_public(err));

	if (status < 0) {
		error_prefix(err, "run %s", sandbox->id);
		return status;
	}
	if (settings.json)
		puts(result.json);
	else if (result.outcome == AGENTRUN_ERROR || result.outcome == AGENTRUN_ABORTED)
		say("run %s: %s", sandbox->id, answer_text(sandbox->result, "message"));
	status = result.exit_code;
	agentrun_result_free(&result);
	return status;
}

static int wait_for_run(struct invocation *call, struct error *err)
{
	AUTO_REMOTE struct agentrun_sandbox *sandbox = NULL;

	return remote_open(call->operands[0], &sandbox, err) ?: await(sandbox, settings.ms, err);
}

/* All are told first, so that their grace periods pass together. */
static int stop(struct invocation *call, struct error *err)
{
	AUTO_FREE struct agentrun_sandbox **told = xcalloc(call->n_operands, sizeof(void *));
	int status = 0;

	for (size_t i = 0; i < call->n_operands; i++) {
		AUTO_REMOTE struct agentrun_sandbox *sandbox = NULL;
		int r = remote_open(call->operands[i], &sandbox, err);

		r = r ?: agentrun_stop(sandbox, settings.ms, as_public(err));
		if (r < 0)
			status = command_status(r, err);
		else
			told[i] = take_ptr(sandbox);
	}
	for (size_t i = 0; i < call->n_operands; i++) {
		int r = told[i] ? await(told[i], -1, err) : 0;

		if (r < 0)
			status = command_status(r, err);
		agentrun_close(told[i]);
	}
	return status;
}

static const struct command_option wait_options[] = {
	{ "timeout", "DURATION", "wait no longer than this", .set = set_duration },
	{ "json", NULL, "print its result", .flag = &settings.json },
	{ 0 },
};

const struct command cmd_wait = {
	"wait",
	"RUN",
	"Waits for a run to end, and exits with its status; 125 if the time-out passes first.",
	wait_for_run,
	.operands = { 1, 1 },
	.takes = "one run",
	.options = wait_options,
};

static const struct command_option stop_options[] = {
	{ "grace", "DURATION", "time between the two (default: the run's limits.grace)",
	  .set = set_duration },
	{ "json", NULL, "print each result on a line", .flag = &settings.json },
	{ 0 },
};

const struct command cmd_stop = {
	"stop",
	"RUN...",
	"Sends every process of each run SIGTERM, and SIGKILL after the grace. Returns once the\n"
	"results are written.",
	stop,
	.operands = { 1, MANY },
	.takes = "one run or more",
	.options = stop_options,
};
