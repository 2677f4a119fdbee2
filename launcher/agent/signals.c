#include "launcher/agent/signals.h"

#include <signal.h>
#include <sys/signalfd.h>

#include "launcher/agent/agent.h"

enum {
	TO_GROUP = 1 << 0,   /* as a terminal would send it: to the agent's whole process group */
	ENDS = 1 << 1,	     /* ends a run whose agent is not running */
	FORCES_END = 1 << 2, /* and, after the grace, one whose agent does not end by itself */
};

static const struct forwarded {
	int signal;
	unsigned how;
} forwarded[] = {
	{ SIGHUP, TO_GROUP | ENDS },
	{ SIGINT, TO_GROUP | ENDS },
	{ SIGQUIT, TO_GROUP | ENDS },
	{ SIGTERM, ENDS | FORCES_END },
	{ SIGUSR1, 0 },
	{ SIGUSR2, 0 },
	{ SIGALRM, ENDS },
	{ SIGWINCH, TO_GROUP },
	{ SIGTSTP, TO_GROUP },
	{ SIGCONT, TO_GROUP },
};

static struct event *pending;
static sigset_t watched;

void signals_prepare(void)
{
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	signal(SIGCHLD, SIG_DFL);
	sigemptyset(&watched);
}

static void pass_on(struct supervisor *s, const struct forwarded *f)
{
	bool running = supervisor_phase(s) == PHASE_RUNNING;

	if (f->signal == SIGWINCH && streams_interactive(agent_streams())) {
		streams_resize(agent_streams()); /* the kernel then tells the agent */
		return;
	}
	if (running && (!agent_exists(s) || supervisor_paused(s)) && f->how & ENDS) {
		supervisor_result(s)->signal = f->signal;
		supervisor_shut_down(s, supervisor_plan(s)->policy->limits.grace_ms,
				     "stopped by a signal");
		return;
	}
	if (f->signal == SIGCONT)
		streams_continued(agent_streams());
	if (running)
		supervisor_runtime(s)->signal(INIT_MAIN_JOB, f->signal,
					      f->how & TO_GROUP ? SCOPE_GROUP : SCOPE_LEADER);
	if (f->how & (running ? FORCES_END : ENDS))
		supervisor_stop(s, f->signal);
	if (f->signal == SIGTSTP) {
		streams_suspend(agent_streams(), false);
		if (running)
			supervisor_runtime(s)->signal(INIT_MAIN_JOB, SIGCONT, SCOPE_GROUP);
	}
}

static void on_pending(int fd, short what, void *arg)
{
	struct signalfd_siginfo info;

	if (read(fd, &info, sizeof(info)) != sizeof(info))
		return;
	for (size_t i = 0; i < ARRAY_LEN(forwarded); i++)
		if (forwarded[i].signal == (int)info.ssi_signo)
			pass_on(arg, &forwarded[i]);
}

static int start(struct supervisor *s, struct error *err)
{
	struct sigaction old;
	int fd;

	/* One that the caller ignores, as under nohup, stays ignored. */
	for (size_t i = 0; i < ARRAY_LEN(forwarded); i++)
		if (sigaction(forwarded[i].signal, NULL, &old) == 0 && old.sa_handler != SIG_IGN)
			sigaddset(&watched, forwarded[i].signal);
	if (sigprocmask(SIG_BLOCK, &watched, NULL) < 0 ||
	    (fd = signalfd(-1, &watched, SFD_CLOEXEC | SFD_NONBLOCK)) < 0)
		return fail_errno(err, "cannot watch for signals");
	pending = supervisor_watch(s, fd, EV_READ | EV_PERSIST, on_pending, s);
	return 0;
}

static void stop(struct supervisor *s)
{
	if (pending)
		close(event_get_fd(pending));
	supervisor_unwatch(&pending);
}

const struct supervisor_part signals_part = { .start = start, .stop = stop };

void signals_release(void)
{
	while (sigtimedwait(&watched, NULL, &(struct timespec){ 0 }) > 0)
		continue;
	sigprocmask(SIG_UNBLOCK, &watched, NULL);
}
