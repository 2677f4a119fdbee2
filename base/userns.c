#include "base/userns.h"

#include <poll.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "base/subprocess.h"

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

pid_t userns_fork(const struct userns_request *request, struct error *err)
{
	AUTO_CLOSE int self = (int)syscall(SYS_pidfd_open, getpid(), 0);
	AUTO_CLOSE int go = eventfd(0, EFD_CLOEXEC);
	pid_t pid;
	int r;

	if (self < 0 || go < 0)
		return fail_errno(err, "cannot prepare a child process");
	pid = subprocess_clone(CLONE_NEWUSER | (unsigned)request->namespaces | SIGCHLD);
	if (pid < 0)
		return fail_errno(err, "cannot create namespaces");
	if (pid == 0) {
		if (!take_ids(request, self, go))
			_exit(125);
		return 0;
	}
	if (request->beside)
		move_to_other_cpu(pid);
	r = idmap_write(&request->account->ids, pid, request->uid, request->gid, err);
	if (r == 0 && eventfd_write(go, 1) < 0)
		r = fail_errno(err, "cannot start a child process");
	if (r < 0) {
		subprocess_kill(pid);
		return r;
	}
	return pid;
}
