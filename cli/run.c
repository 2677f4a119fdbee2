/* agentrun run and agentrun start */
#include <stdio.h>

#include "base/text.h"
#include "cli/policy_options.h"
#include "cli/run_options.h"
#include "launcher/launch.h"

static struct detach_options detach;

static int set_tie(const struct command_option *option, const char *value, struct error *err)
{
	return command_parse_pid(option, value, &detach.tie, err);
}

static const struct command_option options[] = {
	{ .include = run_options },
	{ "tie", "PID", "stop the sandbox when that process ends", .only = "start",
	  .set = set_tie },
	{ "json", NULL, "print run, directory and egress_hash", .only = "start",
	  .flag = &detach.json },
	{ 0 },
};

static int run(struct invocation *call, struct error *err)
{
	struct launch_options launching = run_options_given;

	launching.policy = policy_flags_given;
	launching.command = call->command;
	if (launching.record && launching.remove)
		return command_misuse(err, "--rm would remove what --record keeps");
	if (launching.keep_caches && launching.remove)
		say("warning: --keep-caches has no effect, since --rm removes the run");
	if (launching.detached)
		return detach_launch(&launching, &detach);
	if (!*call->command)
		return command_misuse(err, "no command to run: put one after --");
	return launch(&launching);
}

static int start(struct invocation *call, struct error *err)
{
	run_options_given.detached = true;
	return run(call, err);
}

const struct command cmd_run = {
	"run",
	"-- COMMAND...",
	"Runs COMMAND in a new sandbox. With no options it has no network, sees the working\n"
	"directory as a private overlay, and is aborted after an hour. `run` may be left out.",
	run,
	.options = options,
	.takes_command = COMMAND_AFTER_OPERANDS,
	.notes =
		"Exit status: the command's; 128+n if signal n ended it; 124 if the run was aborted;\n"
		"125 if agentrun failed or refused; 126 or 127 if the command could not be executed.",
};

const struct command cmd_start = {
	"start",
	"[-- COMMAND...]",
	"Starts a sandbox for agentrun exec and cp, and prints its id once it is ready. It lives\n"
	"until agentrun stop, a limit or the end of COMMAND.",
	start,
	.options = options,
	.takes_command = COMMAND_AFTER_OPERANDS,
};
