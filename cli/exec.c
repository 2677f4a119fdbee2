/* agentrun exec */
#include <getopt.h>
#include <string.h>

#include "base/strv.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/exec_relay.h"
#include "cli/remote.h"
#include "evidence/result.h"
#include "launcher/streams/streams.h"
#include "policy/parse/quantity.h"

static const char help[] =
	"usage: agentrun exec RUN [OPTIONS] -- COMMAND...\n\n"
	"Runs COMMAND in a live sandbox, confined exactly as its agent is.\n\n"
	"      --timeout DURATION   then kill it and all that it started\n"
	"      --cwd DIR            run it in DIR, inside\n"
	"      --env NAME[=VALUE]   pass or set a variable\n"
	"      --user NAME          run it as a user of the sandbox's /etc/passwd\n"
	"  -t, --tty                give it a terminal\n"
	"      --result FILE        write how it ended, as JSON\n\n"
	"Exit status: the command's; 128+n if signal n ended it; 124 if it timed out; 125 if the\n"
	"sandbox has ended or agentrun failed; 126 or 127 if it could not be executed.\n";

struct call {
	const char *run, *result_file;
	struct agentrun_command command;
	struct strv env;
};

static int run_job(struct call *call, json_t **result, struct error *err)
{
	AUTO_REMOTE struct agentrun_sandbox *sandbox = NULL;
	struct agentrun_job *job = NULL;
	int r = remote_open(call->run, &sandbox, err);

	if (r < 0)
		return r;
	call->command.env = (const char *const *)call->env.v;
	relay_prepare(&call->command);
	r = job_begin(sandbox, &call->command, NULL, &job, err);
	r = r ?: relay_job(job, err);
	r = r ?: agentrun_job_wait(job, -1, NULL, as_public(err));
	if (r == 0)
		*result = json_incref(job->result);
	agentrun_job_close(job);
	return r;
}

static int execute(struct call *call)
{
	AUTO_JSON json_t *result = NULL;
	struct result_copy *copy = NULL;
	struct error err;
	int status, r = streams_reserve(&err);

	if (r == 0 && call->result_file)
		r = result_copy_open(&copy, call->result_file, &err);
	r = r ?: run_job(call, &result, &err);
	if (r < 0)
		result = json_pack("{ss si ss so}", "outcome", outcome_name(OUTCOME_ERROR),
				   "exit_code", STATUS_FAILED, "reason",
				   r == -ESHUTDOWN ? "sandbox-ended" : "failed", "message",
				   json_from_text(err.text));
	if (json_object_get(result, "message"))
		say("%s", answer_text(result, "message"));
	status = answer_number(result, "exit_code");
	if (copy && result_copy_write(copy, result, &err) < 0) {
		say("%s", err.text);
		status = STATUS_FAILED;
	}
	result_copy_close(copy);
	return status;
}

static void add_variable(struct strv *env, const char *text)
{
	if (strchr(text, '='))
		strv_push(env, text);
	else if (getenv(text))
		strv_setenv(env, text, getenv(text));
}

static int parse_and_execute(struct call *call, int argc, char **argv)
{
	static const struct option options[] = {
		{ "timeout", required_argument, NULL, 'T' },
		{ "cwd", required_argument, NULL, 'd' },
		{ "env", required_argument, NULL, 'e' },
		{ "user", required_argument, NULL, 'u' },
		{ "result", required_argument, NULL, 'r' },
		{ "tty", no_argument, NULL, 't' },
		{ "help", no_argument, NULL, 'h' },
		{ 0 },
	};
	struct agentrun_command *command = &call->command;
	struct error err;

	/* With "-", an operand comes as option 1: the first is RUN, and the second the command. */
	for (int opt; (opt = getopt_long(argc, argv, "-:th", options, NULL)) != -1;) {
		if (opt == 1 && call->run) {
			optind--;
			break;
		}
		if (opt == 1)
			call->run = optarg;
		else if (opt == 'd')
			command->cwd = optarg;
		else if (opt == 'e')
			add_variable(&call->env, optarg);
		else if (opt == 'u')
			command->user = optarg;
		else if (opt == 'r')
			call->result_file = optarg;
		else if (opt == 't')
			command->flags |= AGENTRUN_TERMINAL;
		else if (opt == 'h')
			return fputs(help, stdout) < 0;
		else if (opt != 'T')
			return command_bad_option("exec", opt, argv);
		else if (strcmp(optarg, "none") == 0)
			command->timeout_ms = 0;
		else if (quantity_parse_duration(optarg, &command->timeout_ms, &err) < 0)
			return command_misuse("exec", "--timeout: %s", err.text);
		else if (command->timeout_ms == 0)
			return command_misuse("exec", "--timeout must be above 0, or none");
	}
	if (!call->run || optind == argc)
		return command_misuse("exec", "it takes a run, then -- and a command");
	command->argv = (const char *const *)argv + optind;
	return execute(call);
}

int cmd_exec(int argc, char **argv)
{
	struct call call = { .command.size = sizeof(call.command) };
	int status = parse_and_execute(&call, argc, argv);

	strv_free(&call.env);
	return status;
}
