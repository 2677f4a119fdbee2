/*
 * Holds the sandbox's processes for a moment, with ptrace, which no parent hears of. A thread of
 * its own traces them and never waits for them. Its exit then lets them go, with any signal that
 * they were about to get.
 */
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/procfs.h"
#include "init/intercept.h"

#define SETTLE_MS 1000 /* a process may stay in the kernel for long */
#define PAUSE_US 50

struct hold {
	pid_t spared, tracer;
	int (*work)(void *arg);
	void *arg;
	int result;
};

static pthread_mutex_t tracing = PTHREAD_MUTEX_INITIALIZER;

/* Whether it may still run. One that sleeps in the kernel stops on its way out. */
static bool stop_task(const struct hold *hold, const char *tid)
{
	const pid_t id = (pid_t)strtol(tid, NULL, 10);
	AUTO_FREE char *path = xasprintf("/proc/%d/status", id), *status = NULL;

	if (id == hold->spared)
		return false;
	if (ptrace(PTRACE_SEIZE, id, 0, 0) == 0) {
		(void)ptrace(PTRACE_INTERRUPT, id, 0, 0);
		return true;
	}
	status = procfs_read(AT_FDCWD, path);
	return procfs_find(status, "State:\tR") &&
	       procfs_number(status, "TracerPid:") == (uint64_t)hold->tracer;
}

static bool stop_all(const struct hold *hold)
{
	DIR *processes = procfs_list_open(AT_FDCWD, "/proc");
	bool moving = false;

	for (const char *pid; (pid = procfs_list_next(processes));) {
		AUTO_FREE char *path = xasprintf("/proc/%s/task", pid);
		DIR *tasks = strcmp(pid, "1") == 0 ? NULL : procfs_list_open(AT_FDCWD, path);

		for (const char *tid; (tid = procfs_list_next(tasks));)
			moving |= stop_task(hold, tid);
	}
	return !moving;
}

static void *trace(void *arg)
{
	const uint64_t deadline = clock_now_ms() + SETTLE_MS;
	struct hold *hold = arg;

	hold->tracer = gettid();
	for (int pass = 0; !stop_all(hold) && clock_now_ms() < deadline; pass++)
		if (pass > 0)
			usleep(PAUSE_US);
	hold->result = hold->work(hold->arg);
	return NULL;
}

int hold_others(pid_t spared, int (*work)(void *arg), void *arg)
{
	struct hold hold = { .spared = spared, .work = work, .arg = arg };
	pthread_t thread;

	pthread_mutex_lock(&tracing);
	if (pthread_create(&thread, NULL, trace, &hold) == 0) {
		pthread_join(thread, NULL);
		while (tgkill(getpid(), hold.tracer, 0) == 0) /* it lets go at its very end */
			usleep(PAUSE_US);
	} else {
		hold.result = work(arg);
	}
	pthread_mutex_unlock(&tracing);
	(void)kill(getpid(), SIGCHLD);
	return hold.result;
}

pid_t hold_waitpid(int *status, int options)
{
	pid_t pid = 0;

	if (pthread_mutex_trylock(&tracing) == 0) {
		pid = waitpid(-1, status, options);
		pthread_mutex_unlock(&tracing);
	}
	return pid;
}
