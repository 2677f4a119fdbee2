/* This uses ptrace, since a run may have no cgroup to freeze, and any SIGCONT undoes a SIGSTOP. */
#include <fcntl.h>
#include <poll.h>
#include <search.h>
#include <signal.h>
#include <stdbool.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/procfs.h"
#include "launcher/helper/helper.h"
#include "launcher/helper/process_tree.h"

#define FREEZE_TIMEOUT_MS 10000
#define REFUSALS_MAX 20 /* sweeps that could hold nothing: ptrace is then forbidden */
#define PAUSE_US 500
#define RECHECK_MS 1000

/* A task that we trace. */
struct held {
	pid_t tid;
	int signal; /* that was about to be delivered when it stopped */
};

/* One pass over the sandbox's tree. */
struct sweep {
	pid_t init;
	size_t processes, tasks, moving;
	uint64_t digest; /* of the tasks, and of how often those that the agent traces have run */
	int error;
};

static void *held;

static int by_tid(const void *a, const void *b)
{
	return ((const struct held *)a)->tid - ((const struct held *)b)->tid;
}

static struct held *find(pid_t tid)
{
	struct held **found = tfind(&(struct held){ .tid = tid }, &held, by_tid);

	return found ? *found : NULL;
}

static bool seize(pid_t tid)
{
	struct held *task;

	if (ptrace(PTRACE_SEIZE, tid, 0, 0) < 0)
		return false;
	(void)ptrace(PTRACE_INTERRUPT, tid, 0, 0);
	task = xcalloc(1, sizeof(*task));
	task->tid = tid;
	if (!tsearch(task, &held, by_tid))
		out_of_memory();
	return true;
}

/* A dead tracee keeps the sandbox from ending until we have waited for it. */
static void collect(void)
{
	int status;

	for (pid_t tid; (tid = waitpid(-1, &status, WNOHANG | __WALL)) > 0;) {
		struct held *task = find(tid);

		if (task && WIFSTOPPED(status)) {
			task->signal = status >> 16 ? 0 : WSTOPSIG(status);
			/* Not sooner: a task that never stops is released by our exit, and must
			 * survive it. */
			(void)ptrace(PTRACE_SETOPTIONS, tid, 0, PTRACE_O_EXITKILL);
		} else if (task) {
			tdelete(task, &held, by_tid);
			free(task);
		}
	}
}

/*
 * One that the agent traces cannot have a second tracer. But any signal stops it until its own
 * tracer acts, and that one is held too; SIGWINCH is harmless when it is delivered afterwards.
 */
static void stop_traced(struct sweep *s, pid_t pid, pid_t tid, const char *status, char state)
{
	uint64_t blocked = strtoull(procfs_find(status, "SigBlk:") ?: "", NULL, 16);

	s->digest += procfs_number(status, "voluntary_ctxt_switches:") +
		     procfs_number(status, "nonvoluntary_ctxt_switches:");
	if (state == 't')
		return;
	(void)tgkill(pid, tid, blocked & 1U << (SIGWINCH - 1) ? SIGSTOP : SIGWINCH);
	s->moving++;
}

/* Init holds the others for a moment while it moves files, and would then let them run. */
static bool is_traced_by(pid_t init, const char *status)
{
	AUTO_FREE char *tracer =
		process_tree_read(init, (pid_t)procfs_number(status, "TracerPid:"), "stat");

	return tracer != NULL;
}

static void stop_task(struct sweep *s, pid_t pid, pid_t tid)
{
	AUTO_FREE char *status = NULL;
	bool ours = find(tid);
	const char *state;

	s->tasks++;
	s->digest = s->digest * 1000003 + (uint64_t)tid;
	if (!ours && seize(tid)) {
		s->moving++;
		return;
	}
	status = process_tree_read(pid, tid, "status");
	state = procfs_find(status, "State:\t");
	s->moving += !state;
	if (!state || *state == 'Z' || *state == 'X')
		return;
	if (ours) /* one that sleeps in the kernel, as in vfork(), stops on its way out */
		s->moving += *state == 'R';
	else if (is_traced_by(s->init, status))
		s->moving++;
	else if (procfs_number(status, "TracerPid:") != 0)
		stop_traced(s, pid, tid, status, *state);
	else
		s->error = EPERM;
}

static void visit(pid_t pid, pid_t tid, void *arg)
{
	struct sweep *s = arg;

	s->processes += tid == pid;
	if (pid != s->init)
		stop_task(s, pid, tid);
}

static struct sweep sweep(pid_t init)
{
	struct sweep s = { .init = init, .digest = 1 };

	collect();
	process_tree_walk(init, visit, &s);
	return s;
}

/* The lists of children can miss one while the tree changes. The sandbox's own /proc cannot. */
static size_t count_processes(void)
{
	DIR *list = procfs_list_open(HELPER_PROC_FD, ".");
	size_t count = 0;

	while (procfs_list_next(list))
		count++;
	return count;
}

/*
 * A process that forks and exits can slip between two reads. It has not if two sweeps find the same
 * ones at rest, and those were all that there were in between.
 */
static struct freezer_report freeze(pid_t init)
{
	uint64_t deadline = clock_now_ms() + FREEZE_TIMEOUT_MS, digest = 0;
	unsigned refusals = 0;

	for (;;) {
		struct sweep s = sweep(init);
		bool settled = !s.moving && !s.error && s.processes == count_processes();

		if (settled && s.digest == digest)
			return (struct freezer_report){ 0, (uint32_t)s.tasks };
		refusals = s.error && !held ? refusals + 1 : 0;
		if (refusals >= REFUSALS_MAX || clock_now_ms() > deadline)
			return (struct freezer_report){ s.error ?: ETIMEDOUT, 0 };
		digest = settled ? s.digest : 0;
		if (!settled)
			usleep(PAUSE_US);
	}
}

/* This fails for one that still sleeps in the kernel, as in vfork(). Our exit lets that one go. */
static void detach(void *element)
{
	AUTO_FREE struct held *task = element;

	(void)ptrace(PTRACE_DETACH, task->tid, 0, task->signal);
}

/* A fork that was under way in the kernel may still make a child, so we keep looking. */
int freezer_main(pid_t init)
{
	struct pollfd fds[] = { { HELPER_CHANNEL_FD, POLLIN, 0 }, { -1, POLLIN, 0 } };
	struct freezer_report report;
	struct signalfd_siginfo info;
	sigset_t all;
	char order;

	sigfillset(&all);
	fds[1].fd = signalfd(-1, &all, 0);
	report = freeze(init);
	if (write_all(HELPER_CHANNEL_FD, &report, sizeof(report)) < 0)
		return EXIT_FAILURE;
	while (poll(fds, ARRAY_LEN(fds), RECHECK_MS) >= 0 && !fds[0].revents) {
		if (fds[1].revents)
			(void)!read(fds[1].fd, &info, sizeof(info));
		sweep(init);
	}
	if (read(HELPER_CHANNEL_FD, &order, 1) == 1)
		tdestroy(held, detach);
	return EXIT_SUCCESS;
}
