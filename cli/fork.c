/* agentrun fork */
#include <fcntl.h>
#include <sys/socket.h>

#include "base/alloc.h"
#include "base/json.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/remote.h"
#include "launcher/launch.h"
#include "overlay/mount/root.h"
#include "store/run_manifest.h"

#define FORKS_MAX 10000

static struct launch_options launching = { .detached = true };
static struct detach_options detach;
static uint64_t count = 1;

static int set_count(const struct command_option *option, const char *value, struct error *err)
{
	if (!text_to_u64(value, FORKS_MAX, &count) || count == 0)
		return command_misuse(err, "-n takes a number from 1 to %d, not '%s'", FORKS_MAX,
				      value);
	return 0;
}

static int set_tie(const struct command_option *option, const char *value, struct error *err)
{
	return command_parse_pid(option, value, &detach.tie, err);
}

/* Stops the run's processes until *hold is closed, and reads the policy that it has by then. */
static int hold_run(const struct run *run, int *hold, struct policy **policy, struct error *err)
{
	AUTO_REMOTE struct agentrun_sandbox *sandbox = NULL;
	AUTO_JSON json_t *answer = NULL;
	AUTO_BUF struct buf text = { 0 };
	AUTO_FREE char *file = NULL;
	json_int_t phases;
	int pair[2], r;

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
		return fail_errno(err, "cannot make a socket pair");
	*hold = pair[0];
	r = remote_attach(run, &sandbox, err);
	r = r	  ?:
		    sandbox_ask(sandbox, json_pack("{ss}", "request", "hold"), pair[1], -1, &answer,
				err);
	close(pair[1]);
	if (r == -ESHUTDOWN)
		return fail(err, ESHUTDOWN,
			    "run %s has ended, and only a live one can be forked; agentrun start "
			    "--from %s continues from its workspace",
			    run->id, run->id);
	if (r < 0)
		return r;
	phases = json_integer_value(json_object_get(answer, "phases"));
	if (phases == 0)
		return run_load_policy(run, policy, err);
	file = xasprintf("policy.%lld.ini", phases);
	r = run_read(run, file, &text, err);
	return r ?: policy_from_text(buf_str(&text), text.len, policy, err);
}

static int start_one(uint64_t number)
{
	struct launch_options options = launching;
	AUTO_FREE char *name = NULL;
	const pid_t self = getpid();
	int status;

	if (count > 1 && options.name)
		options.name = name = xasprintf("%s-%ju", options.name, (uintmax_t)number);
	status = detach_launch(&options, &detach);
	if (getpid() != self) /* this is the new supervisor, and its run is over */
		exit(status);
	return status;
}

static int fork_run(const struct run *run, struct error *err)
{
	AUTO_CLOSE int files = openat(run->fd, "files", O_PATH | O_DIRECTORY | O_CLOEXEC);
	AUTO_JSON json_t *about = NULL, *manifest = NULL;
	AUTO_POLICY struct policy *policy = NULL;
	AUTO_CLOSE int hold = -1;
	struct fork_request request;
	int r = hold_run(run, &hold, &policy, err);

	r = r ?: run_load(run, "run.json", RUN_FORMAT, &about, err);
	r = r ?: run_manifest_load(files, &manifest, err);
	if (r < 0)
		return r;
	json_to_strv(json_object_get(manifest, "policies"), &policy->sources);
	request = (struct fork_request){ run->id, run->path, policy, hold };
	launching.fork = &request;
	launching.from = root_fork_needs_changes(manifest) ? run->id : NULL;
	launching.group = launching.group ?: json_get_text(about, "group", NULL);
	launching.keep_caches = json_is_true(json_object_get(manifest, "keeps_caches"));
	for (uint64_t i = 1; r == 0 && i <= count; i++)
		r = start_one(i);
	launching.fork = NULL;
	return r;
}

static int run(struct invocation *call, struct error *err)
{
	struct run parent = RUN_INIT;
	int r = run_find(&parent, &call->state, call->operands[0], err);

	launching.command = call->command;
	r = r ?: fork_run(&parent, err);
	run_close(&parent);
	return r;
}

static const struct command_option options[] = {
	{ "count", "COUNT", "how many to start (default: 1)", 'n', .set = set_count },
	{ "name", "NAME", "name the fork; several are NAME-1, NAME-2 and so on",
	  .text = &launching.name },
	{ "group", "NAME", "put them in this group, and not in RUN's", .text = &launching.group },
	{ "rm", NULL, "remove each one's files and record when it ends",
	  .flag = &launching.remove },
	{ "tie", "PID", "stop them when that process ends", .set = set_tie },
	{ "json", NULL, "print run, directory and egress_hash for each", .flag = &detach.json },
	{ 0 },
};

const struct command cmd_fork = {
	"fork",
	"RUN [-- COMMAND...]",
	"Starts new sandboxes with the policy of a live run, and with its root, workspace and\n"
	"caches as they are now. Prints their ids. RUN's processes wait meanwhile, and are not\n"
	"copied; COMMAND starts in each fork.",
	run,
	.operands = { 1, 1 },
	.takes = "one run",
	.options = options,
	.takes_command = COMMAND_AFTER_OPERANDS,
	.state = STATE_EXISTING,
};
