#include "launcher/runtime/agent.h"

#include <signal.h>
#include <string.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "base/json.h"
#include "base/text.h"
#include "launcher/attest/attest.h"
#include "launcher/limits/limits.h"
#include "launcher/links/ports.h"
#include "launcher/runtime/init_link.h"
#include "launcher/streams/detach.h"
#include "launcher/streams/streams.h"
#include "launcher/watch/inventory.h"
#include "launcher/watch/monitor.h"
#include "protocol/init_list.h"

int agent_attach_terminal(struct supervisor *s, int master, int slave, struct error *err)
{
	s->terminal = slave;
	if (!s->launch->options->quiet)
		limits_announce(s->limits);
	return streams_attach(s->streams, master, err);
}

static json_t *start_event(const struct supervisor *s)
{
	const struct launch *l = s->launch;

	return json_pack("{ss ss so so ss so si sI so}", "event", "start", "version",
			 AGENTRUN_VERSION, "command", json_from_argv(l->options->command), "cwd",
			 json_from_text(root_cwd(l->root)), "egress_hash", l->egress_hash,
			 "seccomp", json_from_text(l->policy->sandbox.seccomp), "landlock",
			 s->landlock, "host_uid", (json_int_t)l->account.host_uid, "mounts",
			 root_describe(l->root));
}

static int execute(struct supervisor *s, struct error *err)
{
	const struct launch *l = s->launch;
	struct init_start start = { .job = INIT_MAIN_JOB,
				    .terminal = s->terminal >= 0 ? TERMINAL_GIVEN : TERMINAL_NONE,
				    .flags = l->options->detached ? START_CONFIRM : 0 };
	AUTO_BUF struct buf list = { 0 };
	int fds[3], n_fds = 0;

	init_list_add_all(&list, JOB_ARGUMENT, l->options->command);
	init_list_add_all(&list, JOB_BASE_VARIABLE, l->env.v);
	for (int i = 0; i < 3; i++) {
		int fd = streams_child_fd(s->streams, i);

		if (fd != STREAM_NULL) {
			fds[n_fds++] = fd == STREAM_TERMINAL ? s->terminal : fd;
			start.streams |= 1U << i;
		}
	}
	if (init_link_start(s->init, start, &list, fds) < 0)
		return fail_errno(err, "cannot pass the command to the sandbox");
	return 0;
}

static void on_drained(int fd, short what, void *arg)
{
	supervisor_arrived(arg, AWAIT_OUTPUT);
}

int agent_start(struct supervisor *s, struct error *err)
{
	uint64_t backstop_ms = limits_backstop_ms(s->limits);
	json_t *start = start_event(s);
	int r;

	json_object_set(start, "check", s->launch->check);
	launch_record(s->launch, start);
	attest_record(s->launch);
	ports_announce(s);
	r = record_flush(s->launch->record, err);
	if (r < 0)
		return r;

	init_link_send(s->init, INIT_BACKSTOP, &backstop_ms, sizeof(backstop_ms), NULL, 0);
	if (!agent_exists(s))
		detach_ready(s);
	else if ((r = execute(s, err)) < 0)
		return r;
	monitor_feed(s);
	attest_estimate(s->launch);
	inventory_note(s->launch);
	close_fd(&s->terminal);
	r = streams_start(s->streams, err);
	if (r < 0)
		return r;
	s->awaited |= AWAIT_OUTPUT;
	s->drained = supervisor_watch(s, streams_drained_fd(s->streams), EV_READ, on_drained, s);
	return 0;
}

/* A stopped agent must not keep a raw terminal: no key could then get the user out. */
void agent_stopped(struct supervisor *s)
{
	if (s->phase != PHASE_RUNNING || !streams_interactive(s->streams))
		return;
	if (streams_take_suspend_key(s->streams))
		streams_suspend(s->streams, true);
	init_link_signal(s->init, INIT_MAIN_JOB, SIGCONT, SCOPE_GROUP);
}

char *agent_explain_failure(const struct launch *l, const char *command,
			    const struct init_ended *ended)
{
	const char *cause = strerror(ended->error);
	AUTO_FREE char *flags = NULL;

	if (ended->stage == JOB_FAILED_SETUP && ended->error == ENOTRECOVERABLE)
		cause = "the sandbox failed its check: the kernel does not show the seccomp filter";
	if (ended->stage != JOB_FAILED_EXEC)
		return xasprintf("cannot start %s: %s", command, cause);
	if (ended->error != ENOENT)
		return xasprintf("%s: %s", command, cause);
	flags = root_explain_missing(l->root, command, strv_getenv(&l->env, "PATH"));
	if (flags)
		return xasprintf("%s: not found in the sandbox; add %s", command, flags);
	return xasprintf("%s: command not found", command);
}

void agent_ended(struct supervisor *s, const struct init_ended *ended)
{
	struct launch *l = s->launch;

	if (s->phase != PHASE_RUNNING)
		return;
	if (ended->stage != JOB_RAN) {
		AUTO_FREE char *message = agent_explain_failure(l, l->options->command[0], ended);

		launch_set_outcome(l, OUTCOME_ERROR, NULL, message);
		if (ended->stage == JOB_FAILED_EXEC)
			l->result.exit_code =
				ended->error == ENOENT ? STATUS_NOT_FOUND : STATUS_CANNOT_EXECUTE;
	} else if (WIFSIGNALED(ended->status)) {
		launch_set_outcome(l, OUTCOME_SIGNALED, NULL, NULL);
		l->result.signal = WTERMSIG(ended->status);
	} else {
		launch_set_outcome(l, OUTCOME_EXITED, NULL, NULL);
		l->result.exit_code = WEXITSTATUS(ended->status);
	}
	supervisor_agent_ended(s);
}
