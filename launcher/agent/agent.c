#include "launcher/agent/agent.h"

#include <signal.h>
#include <string.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "base/json.h"
#include "base/subprocess.h"
#include "launcher/agent/detach.h"
#include "launcher/replay/recipe.h"
#include "protocol/init_list.h"

static struct streams *streams;
static struct event *drained;
static int terminal = -1; /* the slave, from init until the agent has it */

struct streams *agent_streams(void)
{
	return streams;
}

static int open_streams(struct supervisor *s, struct error *err)
{
	const struct launch_plan *plan = supervisor_plan(s);
	struct streams_options options = {
		.owner = &plan->account,
		.count_discarded = plan->policy->limits.idle_ms != LIMIT_NONE ||
				   plan->policy->limits.output != LIMIT_NONE,
	};
	int r;

	recording_prepare_streams(plan, &options);
	r = streams_open(&options, &streams, err);
	if (r == 0)
		recording_see_streams(supervisor_result(s), streams_interactive(streams),
				      streams_joined(streams));
	return r;
}

static void on_notice(struct supervisor *s, enum notice notice)
{
	if (notice == NOTICE_BUILT && streams_interactive(streams)) {
		supervisor_await(s, AWAIT_START);
		supervisor_runtime(s)->open_terminal();
	}
}

static void attach_terminal(struct supervisor *s, int ends[static 2])
{
	struct error err;

	terminal = take_fd(&ends[1]);
	supervisor_notify(s, NOTICE_TERMINAL);
	if (streams_attach(streams, take_fd(&ends[0]), &err) < 0)
		supervisor_fail(s, err.text);
	else
		supervisor_arrived(s, AWAIT_START);
}

static json_t *start_event(const struct supervisor *s)
{
	const struct launch_plan *plan = supervisor_plan(s);
	const struct sandbox *sandbox = supervisor_runtime(s)->sandbox;

	return json_pack("{ss ss so so ss so si sI so sO ss*}", "event", "start", "version",
			 AGENTRUN_VERSION, "command", json_from_argv(plan->options->command), "cwd",
			 json_from_text(root_cwd(plan->root)), "egress_hash", plan->egress_hash,
			 "seccomp", json_from_text(plan->policy->sandbox.seccomp), "landlock",
			 sandbox->landlock, "host_uid",
			 (json_int_t)idmap_host_uid(&plan->account.ids, plan->account.uid),
			 "mounts", root_describe(plan->root), "check", sandbox->check, "parent",
			 plan->options->fork ? plan->options->fork->parent : NULL);
}

uint32_t agent_start_flags(const struct launch_plan *plan)
{
	const char *name = plan->policy->sandbox.seccomp;

	/* A user's own profile may forbid, or kill for, what init does under the filter. */
	return !strcmp(name, "default") || !strcmp(name, "strict") || !strcmp(name, "nested") ?
		       START_QUICK :
		       0;
}

static int execute(struct supervisor *s, struct error *err)
{
	const struct launch_plan *plan = supervisor_plan(s);
	struct init_start start = { .job = INIT_MAIN_JOB,
				    .terminal = terminal >= 0 ? TERMINAL_GIVEN : TERMINAL_NONE,
				    .flags = agent_start_flags(plan) |
					     (plan->options->detached ? START_CONFIRM : 0) };
	AUTO_BUF struct buf list = { 0 };
	int fds[3], n_fds = 0;

	init_list_add_all(&list, JOB_ARGUMENT, plan->options->command);
	init_list_add_all(&list, JOB_BASE_VARIABLE, plan->env.v);
	for (int i = 0; i < 3; i++) {
		int fd = streams_child_fd(streams, i);

		if (fd != STREAM_NULL) {
			fds[n_fds++] = fd == STREAM_TERMINAL ? terminal : fd;
			start.streams |= 1U << i;
		}
	}
	if (supervisor_runtime(s)->start(start, &list, fds) < 0)
		return fail_errno(err, "cannot pass the command to the sandbox");
	return 0;
}

static void on_drained(int fd, short what, void *arg)
{
	supervisor_arrived(arg, AWAIT_OUTPUT);
}

/* Records the start, and only then has the command executed. */
static int start_agent(struct supervisor *s, struct error *err)
{
	int r;

	/* An empty entry of LD_LIBRARY_PATH finds libraries here, where the agent may write. */
	if (chdir("/") < 0)
		return fail_errno(err, "cannot leave the working directory");
	supervisor_queue(s, start_event(s));
	supervisor_notify(s, NOTICE_STARTING);
	if (!supervisor_record(s, NULL))
		return fail(err, EIO, "the start cannot be recorded");
	if (agent_exists(s) && (r = execute(s, err)) < 0)
		return r;
	supervisor_notify(s, NOTICE_LOADING);
	if (!agent_exists(s))
		detach_ready(s);
	close_fd(&terminal);
	r = streams_start(streams, err);
	if (r < 0)
		return r;
	supervisor_await(s, AWAIT_OUTPUT);
	drained = supervisor_watch(s, streams_drained_fd(streams), EV_READ, on_drained, s);
	return 0;
}

/* A stopped agent must not keep a raw terminal: no key could then get the user out. */
static void on_stopped(struct supervisor *s)
{
	if (supervisor_phase(s) != PHASE_RUNNING || !streams_interactive(streams))
		return;
	if (streams_take_suspend_key(streams))
		streams_suspend(streams, true);
	supervisor_runtime(s)->signal(INIT_MAIN_JOB, SIGCONT, SCOPE_GROUP);
}

char *agent_explain_failure(const struct launch_plan *plan, const char *command,
			    const struct init_ended *ended)
{
	const char *cause = subprocess_strerror(ended->error);
	AUTO_FREE char *flags = NULL;

	if (ended->stage == JOB_FAILED_SETUP && ended->error == ENOTRECOVERABLE)
		cause = "the sandbox failed its check: the kernel does not show the seccomp filter";
	if (ended->stage != JOB_FAILED_EXEC)
		return xasprintf("cannot start %s: %s", command, cause);
	if (ended->error != ENOENT)
		return xasprintf("%s: %s", command, cause);
	flags = root_explain_missing(plan->root, command, strv_getenv(&plan->env, "PATH"));
	if (flags)
		return xasprintf("%s: not found in the sandbox; add %s", command, flags);
	return xasprintf("%s: command not found", command);
}

static void on_ended(struct supervisor *s, const struct init_ended *ended)
{
	const struct launch_plan *plan = supervisor_plan(s);
	struct result *result = supervisor_result(s);

	if (supervisor_phase(s) != PHASE_RUNNING)
		return;
	if (ended->stage != JOB_RAN) {
		AUTO_FREE char *message =
			agent_explain_failure(plan, plan->options->command[0], ended);

		result_set_outcome(result, OUTCOME_ERROR, NULL, message);
		if (ended->stage == JOB_FAILED_EXEC)
			result->exit_code =
				ended->error == ENOENT ? STATUS_NOT_FOUND : STATUS_CANNOT_EXECUTE;
	} else if (WIFSIGNALED(ended->status)) {
		result_set_outcome(result, OUTCOME_SIGNALED, NULL, NULL);
		result->signal = WTERMSIG(ended->status);
	} else {
		result_set_outcome(result, OUTCOME_EXITED, NULL, NULL);
		result->exit_code = WEXITSTATUS(ended->status);
	}
	supervisor_agent_ended(s);
}

static void on_job(struct supervisor *s, const struct job_report *report)
{
	if (report->job != INIT_MAIN_JOB)
		return;
	if (report->kind == JOB_HAS_TERMINAL)
		attach_terminal(s, report->terminal);
	else if (report->kind == JOB_EXECUTED)
		detach_ready(s);
	else if (report->kind == JOB_STOPPED)
		on_stopped(s);
	else
		on_ended(s, report->ended);
}

static void stop(struct supervisor *s)
{
	int lost = streams ? streams_output_error(streams) : 0;

	if (lost) {
		AUTO_FREE char *message = xasprintf("output was lost: %s", strerror(lost));

		supervisor_fail(s, message);
	}
	detach_leave_loop();
	supervisor_unwatch(&drained);
	streams_close(take_ptr(streams));
	close_fd(&terminal);
}

const struct supervisor_part agent_part = { .start = open_streams,
					    .ready = start_agent,
					    .notice = on_notice,
					    .job = on_job,
					    .stop = stop };
