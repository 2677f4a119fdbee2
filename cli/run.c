/* agentrun run and agentrun start */
#include <stdio.h>

#include "base/text.h"
#include "cli/commands.h"
#include "launcher/launch.h"
#include "launcher/streams/detach.h"

static const char common_help[] = POLICY_OPTIONS_HELP
	"      --name NAME          name the run\n"
	"      --group NAME         put it in a group, within which live names are unique\n"
	"      --result FILE        write a copy of result.json\n"
	"      --from RUN           continue from the files that an earlier run left\n"
	"      --keep-caches        keep the caches, for agentrun snapshot commit\n"
	"      --record             keep the files, input and HTTP traffic, for agentrun replay\n"
	"      --rm                 remove the run's files and record when it ends\n";

static const char run_usage[] =
	"usage: agentrun [run] [OPTIONS] -- COMMAND...\n\n"
	"Runs COMMAND in a new sandbox. With no options it has no network, sees the working\n"
	"directory as a private overlay, and is aborted after an hour.\n\n";
static const char run_help[] =
	"  -q, --quiet              print nothing of our own but errors\n\n"
	"Exit status: the command's; 128+n if signal n ended it; 124 if the run was aborted;\n"
	"125 if agentrun failed or refused; 126 or 127 if the command could not be executed.\n";

static const char start_usage[] =
	"usage: agentrun start [OPTIONS] [-- COMMAND...]\n\n"
	"Starts a sandbox for agentrun exec and cp, and prints its id once it is ready. It lives\n"
	"until agentrun stop, a limit or the end of COMMAND.\n\n";
static const char start_help[] =
	"      --tie PID            stop the sandbox when that process ends\n"
	"      --json               print run, directory and egress_hash\n";

static bool parse_pid(const char *text, pid_t *pid)
{
	uint64_t number;

	if (!text_to_u64(text, INT32_MAX, &number) || number == 0)
		return false;
	*pid = (pid_t)number;
	return true;
}

static int parse_and_launch(struct launch_options *options, int argc, char **argv)
{
	enum {
		OPT_NAME = 256,
		OPT_GROUP,
		OPT_RESULT,
		OPT_FROM,
		OPT_KEEP_CACHES,
		OPT_RM,
		OPT_RECORD,
		OPT_TIE,
		OPT_JSON
	};
	static const struct option table[] = {
		POLICY_OPTIONS,
		{ "name", required_argument, NULL, OPT_NAME },
		{ "group", required_argument, NULL, OPT_GROUP },
		{ "result", required_argument, NULL, OPT_RESULT },
		{ "tie", required_argument, NULL, OPT_TIE },
		{ "json", no_argument, NULL, OPT_JSON },
		{ "from", required_argument, NULL, OPT_FROM },
		{ "keep-caches", no_argument, NULL, OPT_KEEP_CACHES },
		{ "record", no_argument, NULL, OPT_RECORD },
		{ "rm", no_argument, NULL, OPT_RM },
		{ "quiet", no_argument, NULL, 'q' },
		{ "help", no_argument, NULL, 'h' },
		{ 0 },
	};
	const char *name = options->detached ? "start" : "run";
	struct detach_options detach = { 0 };
	int opt;

	while ((opt = getopt_long(argc, argv, "+:hq" POLICY_SHORT_OPTIONS, table, NULL)) != -1) {
		switch (opt) {
		case OPT_NAME:
			options->name = optarg;
			break;
		case OPT_GROUP:
			options->group = optarg;
			break;
		case OPT_RESULT:
			options->result_file = optarg;
			break;
		case OPT_TIE:
			if (!parse_pid(optarg, &detach.tie))
				return command_misuse(name, "--tie takes a process id, not '%s'",
						      optarg);
			break;
		case OPT_JSON:
			detach.json = true;
			break;
		case OPT_FROM:
			options->from = optarg;
			break;
		case OPT_KEEP_CACHES:
			options->keep_caches = true;
			break;
		case OPT_RECORD:
			options->record = true;
			break;
		case OPT_RM:
			options->remove = true;
			break;
		case 'q':
			options->quiet = true;
			break;
		case 'h':
			printf("%s%s%s", options->detached ? start_usage : run_usage, common_help,
			       options->detached ? start_help : run_help);
			return command_finish(0);
		default:
			if (!policy_flags_take(&options->policy, opt, optarg))
				return command_bad_option(name, opt, argv);
		}
	}
	options->command = argv + optind;
	if (options->record && options->remove)
		return command_misuse(name, "--rm would remove what --record keeps");
	if (options->detached)
		return detach_launch(options, &detach);
	if (detach.tie || detach.json)
		return command_misuse("run", "--tie and --json are options of agentrun start");
	if (optind == argc)
		return command_misuse("run", "no command to run: put one after --");
	return launch(options);
}

static int run_or_start(int argc, char **argv, bool detached)
{
	struct launch_options options = { .detached = detached };
	int status = parse_and_launch(&options, argc, argv);

	policy_flags_free(&options.policy);
	return status;
}

int cmd_run(int argc, char **argv)
{
	return run_or_start(argc, argv, false);
}

int cmd_start(int argc, char **argv)
{
	return run_or_start(argc, argv, true);
}
