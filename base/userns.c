#include "base/userns.h"

#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "base/alloc.h"
#include "base/subprocess.h"

#define SPAWN_STACK_SIZE (32 << 10)

/* `parent` is a pidfd, which becomes readable at its death; `go` does when the ids are mapped. */
static bool take_ids(const struct userns_request *request, int parent, int go)
{
	struct pollfd events[] = { { .fd = parent, .events = POLLIN },
				   { .fd = go, .events = POLLIN } };

	if (TEMP_FAILURE_RETRY(poll(events, 2, -1)) < 0 || events[0].revents)
		return false;
	if (idmap_assume(&request->account->ids, request->uid, request->gid) < 0)
		return false;
	/* A change of ids clears the death signal, so it comes last. */
	return prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && poll(events, 1, 0) == 0;
}

/* The kernel may queue a new process behind its busy parent. The child keeps its full CPU set. */
static void move_to_other_cpu(pid_t pid)
{
	cpu_set_t allowed, others;
	int here = sched_getcpu();

	if (here < 0 || sched_getaffinity(0, sizeof(allowed), &allowed) < 0)
		return;
	others = allowed;
	CPU_CLR(here, &others);
	if (sched_setaffinity(pid, sizeof(others), &others) == 0)
		(void)sched_setaffinity(pid, sizeof(allowed), &allowed);
}

/* Only a child can join a namespace and leave us outside, and only its child can be process 1. */
static pid_t clone_within(int userns, unsigned long flags)
{
	volatile pid_t result = -ECHILD;
	/* NOLINTBEGIN(clang-analyzer-*.vfork, clang-analyzer-unix.Vfork) */
	const pid_t between = vfork();

	if (between == 0) {
		result = setns(userns, CLONE_NEWUSER) < 0 ? -errno :
							    subprocess_clone(flags | CLONE_PARENT);
		if (result != 0)
			_exit(0);
		return 0; /* in a copy of our memory, as after fork() */
	}
	/* NOLINTEND(clang-analyzer-*.vfork, clang-analyzer-unix.Vfork) */
	if (between < 0)
		return -errno;
	subprocess_wait(between);
	return result;
}

pid_t userns_fork(const struct userns_request *request, struct error *err)
{
	AUTO_CLOSE int self = (int)syscall(SYS_pidfd_open, getpid(), 0);
	AUTO_CLOSE int go = eventfd(0, EFD_CLOEXEC);
	struct userns *shared = request->every_user ? request->account->userns : NULL;
	const unsigned flags = (unsigned)request->namespaces | SIGCHLD;
	pid_t pid;
	int r = 0;

	if (self < 0 || go < 0)
		return fail_errno(err, "cannot prepare a child process");
	if (shared && (r = userns_wait(shared, err)) < 0)
		return r;
	pid = shared ? clone_within(r, flags) : subprocess_clone(CLONE_NEWUSER | flags);
	if (pid < 0)
		return fail(err, -pid, "cannot create namespaces: %s", subprocess_strerror(-pid));
	if (pid == 0) {
		if (!take_ids(request, self, go))
			_exit(125);
		return 0;
	}
	if (request->beside)
		move_to_other_cpu(pid);
	r = shared ? 0 : idmap_write(&request->account->ids, pid, request->uid, request->gid, err);
	if (r == 0 && eventfd_write(go, 1) < 0)
		r = fail_errno(err, "cannot start a child process");
	if (r < 0) {
		subprocess_kill(pid);
		return r;
	}
	return pid;
}

struct spawn {
	const struct userns_request *request;
	void (*become)(void *arg);
	void *arg;
	struct error *err;
	int result;
};

static int run_spawned(void *arg)
{
	struct spawn *spawn = arg;
	const struct userns_request *request = spawn->request;

	spawn->result =
		idmap_write(&request->account->ids, 0, request->uid, request->gid, spawn->err);
	if (spawn->result == 0 && prctl(PR_SET_PDEATHSIG, SIGKILL) == 0)
		spawn->become(spawn->arg);
	return 125;
}

pid_t userns_spawn(const struct userns_request *request, void (*become)(void *arg), void *arg,
		   struct error *err)
{
	const int flags = CLONE_VM | CLONE_VFORK | CLONE_NEWUSER | request->namespaces | SIGCHLD;
	struct spawn spawn = { request, become, arg, err, 0 };
	AUTO_FREE char *stack = NULL;
	pid_t pid;

	/* A process can map only its own id by itself. */
	if (request->account->ids.by_root) {
		pid = userns_fork(request, err);
		if (pid != 0)
			return pid;
		become(arg);
		_exit(125);
	}
	stack = xmalloc(SPAWN_STACK_SIZE);
	pid = clone(run_spawned, stack + SPAWN_STACK_SIZE, flags, &spawn);
	if (pid < 0)
		return fail(err, errno, "cannot create namespaces: %s", subprocess_strerror(errno));
	if (spawn.result < 0)
		subprocess_wait(pid);
	return spawn.result ?: pid;
}
