/* agentrun exec */
#include <string.h>

#include "base/io.h"
#include "base/strv.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/exec_relay.h"
#include "cli/remote.h"
#include "evidence/result.h"
#include "policy/parse/quantity.h"

static struct {
	const char *result_file;
	struct agentrun_command command;
	struct strv env;
	bool tty;
} settings = { .command.size = sizeof(settings.command) };

static int run_job(const struct invocation *call, json_t **result, struct error *err)
{
	AUTO_REMOTE struct agentrun_sandbox *sandbox = NULL;
	struct agentrun_job *job = NULL;
	int r = remote_open(call->operands[0], &sandbox, err);

	if (r < 0)
		return r;
	settings.command.env = (const char *const *)settings.env.v;
	settings.command.argv = (const char *const *)call->command;
	settings.command.flags = settings.tty ? AGENTRUN_TERMINAL : 0;
	relay_prepare(&settings.command);
	r = job_begin(sandbox, &settings.command, NULL, &job, err);
	r = r ?: relay_job(sandbox, job, err);
	r = r ?: agentrun_job_wait(job, -1, NULL, as_public(err));
	if (r == 0)
		*result = json_incref(job->result);
	agentrun_job_close(job);
	return r;
}

static int execute(struct invocation *call, struct error *err)
{
	AUTO_JSON json_t *result = NULL;
	struct result_copy *copy = NULL;
	int status, r;

	if (!*call->command)
		return command_misuse(err, "exec takes %s", cmd_exec.takes);
	r = reserve_standard_fds(err);
	if (r == 0 && settings.result_file)
		r = result_copy_open(&copy, settings.result_file, err);
	r = r ?: run_job(call, &result, err);
	if (r < 0)
		result = json_pack("{ss si ss so}", "outcome", outcome_name(OUTCOME_ERROR),
				   "exit_code", STATUS_FAILED, "reason",
				   r == -ESHUTDOWN ? "sandbox-ended" : "failed", "message",
				   json_from_text(err->text));
	if (json_object_get(result, "message"))
		say("%s", answer_text(result, "message"));
	status = answer_number(result, "exit_code");
	r = copy ? result_copy_write(copy, result, err) : 0;
	result_copy_close(copy);
	return r < 0 ? r : status;
}

static int add_variable(const struct command_option *option, const char *value, struct error *err)
{
	if (strchr(value, '='))
		strv_push(&settings.env, value);
	else if (getenv(value))
		strv_setenv(&settings.env, value, getenv(value));
	return 0;
}

static int set_timeout(const struct command_option *option, const char *value, struct error *err)
{
	uint64_t *ms = &settings.command.timeout_ms;

	*ms = 0;
	if (strcmp(value, "none") == 0)
		return 0;
	if (quantity_parse_duration(value, ms, err) < 0)
		return command_misuse(err, "--timeout: %s", err->text);
	return *ms ? 0 : command_misuse(err, "--timeout must be above 0, or none");
}

static const struct command_option options[] = {
	{ "timeout", "DURATION", "then kill it and all that it started", .set = set_timeout },
	{ "cwd", "DIR", "run it in DIR, inside", .text = &settings.command.cwd },
	{ "env", "NAME[=VALUE]", "pass or set a variable", .set = add_variable },
	{ "user", "NAME", "run it as a user of the sandbox's /etc/passwd",
	  .text = &settings.command.user },
	{ "tty", NULL, "give it a terminal", 't', .flag = &settings.tty },
	{ "result", "FILE", "write how it ended, as JSON", .text = &settings.result_file },
	{ 0 },
};

const struct command cmd_exec = {
	"exec",
	"RUN -- COMMAND...",
	"Runs COMMAND in a live sandbox, confined exactly as its agent is.",
	execute,
	.operands = { 1, 1 },
	.takes = "a run, then -- and a command",
	.options = options,
	.takes_command = COMMAND_AFTER_OPERANDS,
	.notes =
		"Exit status: the command's; 128+n if signal n ended it; 124 if it timed out; 125 if the\n"
		"sandbox has ended or agentrun failed; 126 or 127 if it could not be executed.",
};
