/* agentrun stop and agentrun wait */
#include <getopt.h>
#include <limits.h>
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/remote.h"
#include "evidence/result.h"
#include "policy/parse/quantity.h"

static const char wait_help[] =
	"usage: agentrun wait RUN [--timeout DURATION] [--json]\n\n"
	"Waits for a run to end, and exits with its status; 125 if the time-out passes first.\n\n"
	"      --timeout DURATION   wait no longer than this\n"
	"      --json               print its result\n";

static const char stop_help[] =
	"usage: agentrun stop RUN... [--grace DURATION] [--json]\n\n"
	"Sends every process of each run SIGTERM, and SIGKILL after the grace. Returns once the\n"
	"results are written.\n\n"
	"      --grace DURATION   time between the two (default: the run's limits.grace)\n"
	"      --json             print each result on a line\n";

struct choices {
	int ms; /* negative if it was not given */
	bool json;
};

/* Returns -1 to go on, else the exit status. */
static int parse(int argc, char **argv, const char *duration, const char *help,
		 struct choices *choices)
{
	const struct option options[] = {
		{ duration, required_argument, NULL, 'd' },
		{ "json", no_argument, NULL, 'j' },
		{ "help", no_argument, NULL, 'h' },
		{ 0 },
	};
	struct error err;
	uint64_t ms;

	*choices = (struct choices){ .ms = -1 };
	for (int opt; (opt = getopt_long(argc, argv, ":h", options, NULL)) != -1;) {
		if (opt == 'h')
			return fputs(help, stdout) < 0;
		if (opt == 'j')
			choices->json = true;
		else if (opt != 'd')
			return command_bad_option(argv[0], opt, argv);
		else if (quantity_parse_duration(optarg, &ms, &err) < 0)
			return command_misuse(argv[0], "--%s: %s", duration, err.text);
		else if (ms > INT_MAX)
			return command_misuse(argv[0], "--%s may be 24 days at most", duration);
		else
			choices->ms = (int)ms;
	}
	return optind < argc ? -1 : command_misuse(argv[0], "it needs a run");
}

/* Returns the run's exit status. */
static int await(struct agentrun_sandbox *sandbox, int timeout_ms, bool json, struct error *err)
{
	struct agentrun_result result;
	int status = agentrun_wait(sandbox, timeout_ms, &result, as_public(err));

	if (status < 0) {
		error_prefix(err, "run %s", sandbox->id);
		return status;
	}
	if (json)
		puts(result.json);
	else if (result.outcome == AGENTRUN_ERROR || result.outcome == AGENTRUN_ABORTED)
		say("run %s: %s", sandbox->id, answer_text(sandbox->result, "message"));
	status = result.exit_code;
	agentrun_result_free(&result);
	return status;
}

static int complain(const struct error *err)
{
	say("%s", err->text);
	return STATUS_FAILED;
}

int cmd_wait(int argc, char **argv)
{
	AUTO_REMOTE struct agentrun_sandbox *sandbox = NULL;
	struct choices choices;
	struct error err;
	int r = parse(argc, argv, "timeout", wait_help, &choices);

	if (r >= 0)
		return r;
	if (argc - optind > 1)
		return command_misuse("wait", "it takes one run");
	r = remote_open(argv[optind], &sandbox, &err);
	r = r ?: await(sandbox, choices.ms, choices.json, &err);
	return r < 0 ? complain(&err) : r;
}

/* All are told first, so that their graces pass together. */
int cmd_stop(int argc, char **argv)
{
	AUTO_FREE struct agentrun_sandbox **told = xcalloc((size_t)argc, sizeof(void *));
	struct choices choices;
	struct error err;
	int status = parse(argc, argv, "grace", stop_help, &choices);

	if (status >= 0)
		return status;
	status = 0;
	for (int i = optind; i < argc; i++) {
		AUTO_REMOTE struct agentrun_sandbox *sandbox = NULL;

		if (remote_open(argv[i], &sandbox, &err) < 0 ||
		    agentrun_stop(sandbox, choices.ms, as_public(&err)) < 0)
			status = complain(&err);
		else
			told[i] = take_ptr(sandbox);
	}
	for (int i = optind; i < argc; i++) {
		if (told[i] && await(told[i], -1, choices.json, &err) < 0)
			status = complain(&err);
		agentrun_close(told[i]);
	}
	return status;
}
