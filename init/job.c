#include "init/job.h"

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/queue.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/subprocess.h"
#include "init/gvisor.h"
#include "init/process.h"

struct job {
	_Atomic pid_t pid;
	struct process process;
	struct failure failure; /* of a child that shares our memory; a forked one gets a page */
	LIST_ENTRY(job) link;
};

static LIST_HEAD(, job) jobs;

static struct job *find(uint32_t id)
{
	struct job *job;

	LIST_FOREACH(job, &jobs, link)
		if (job->process.job == id)
			return job;
	return NULL;
}

static void job_free(struct job *job)
{
	if (job->process.failure != &job->failure)
		munmap(job->process.failure, sizeof(struct failure));
	process_free(&job->process);
	free(job);
}

/*
 * The agent's terminal is init's own: the kernel ignores Ctrl-Z for a process group whose parent is
 * in another session. It stays open, so that the master does not read a hang-up too early.
 */
static int adopt_terminal(const struct process *p)
{
	int terminal = p->streams[p->streams[0] < 0];

	if (ioctl(terminal, TIOCSCTTY, 0) < 0 || fcntl(terminal, F_DUPFD_CLOEXEC, 0) < 0)
		return -errno;
	return 0;
}

static int fork_job(struct job *job)
{
	struct process *p = &job->process;
	void *page = mmap(NULL, sizeof(struct failure), PROT_READ | PROT_WRITE,
			  MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	pid_t pid;

	if (page == MAP_FAILED)
		return -errno;
	p->failure = page;
	pid = subprocess_fork(&(struct subprocess){ 0 }, NULL);
	if (pid == 0)
		process_exec(p, false);
	if (pid < 0)
		return pid;
	(void)madvise(page, sizeof(struct failure), MADV_DONTFORK);
	/* The child does this too, so the group exists whichever of us runs first. */
	if (p->job == INIT_MAIN_JOB)
		(void)setpgid(pid, pid);
	job->pid = pid;
	return 0;
}

/* Waiting is safe only while there is no other process, which could stop this one. */
static int fork_and_confirm(struct job *job)
{
	int executed[2], r;
	char none;

	if (pipe2(executed, O_CLOEXEC) < 0)
		return -errno;
	r = fork_job(job);
	close(executed[1]);
	(void)!TEMP_FAILURE_RETRY(read(executed[0], &none, 1));
	close(executed[0]);
	return r < 0 ? r : job->process.failure->stage == JOB_RAN;
}

/* A key could stop a child with a terminal, and a change of user would make init traceable. */
static bool can_vfork(const struct job *job, const struct init_start *start)
{
	return start->job == INIT_MAIN_JOB && start->flags & START_QUICK && !start->terminal &&
	       !job->process.user && LIST_EMPTY(&jobs) && !guest_is_running();
}

/* Like the other two, but it does not copy page tables only to drop them. */
static int vfork_job(struct job *job, bool confirm)
{
	char **const own_environment = environ;
	/* NOLINTBEGIN(clang-analyzer-*.vfork, clang-analyzer-unix.Vfork) */
	const pid_t pid = vfork();

	if (pid == 0)
		process_exec(&job->process, false);
	/* NOLINTEND(clang-analyzer-*.vfork, clang-analyzer-unix.Vfork) */
	environ = own_environment;
	if (pid < 0)
		return -errno;
	job->pid = pid;
	return confirm && job->failure.stage == JOB_RAN;
}

static int make_process(struct job *job, const struct init_start *start)
{
	const bool confirm = start->flags & START_CONFIRM;

	if (can_vfork(job, start))
		return vfork_job(job, confirm);
	return confirm ? fork_and_confirm(job) : fork_job(job);
}

int job_start(const struct job_request *request)
{
	const struct init_start *start = request->start;
	struct job *job = xcalloc(1, sizeof(*job));
	struct process *p = &job->process;
	int r = 0;

	*p = (struct process){ .job = start->job,
			       .terminal = start->terminal,
			       .filter = request->filter,
			       .failure = &job->failure };
	memcpy(p->streams, request->streams, sizeof(p->streams));
	process_parse(p, request->description);

	if (!(start->flags & START_QUICK) || !process_can_share_memory(p) ||
	    !fork_server_start(p, &job->pid)) {
		if (p->job == INIT_MAIN_JOB && p->terminal)
			r = adopt_terminal(p);
		if (r == 0)
			r = make_process(job, start);
		for (int i = 0; i < 3; i++)
			close_fd(&p->streams[i]);
	}
	if (r < 0)
		job_free(job);
	else
		LIST_INSERT_HEAD(&jobs, job, link);
	return r;
}

/* The fork server is awake and about to call clone(), so this wait is short. */
static pid_t wait_for_pid(const struct job *job)
{
	while (job->pid == 0)
		sched_yield();
	return job->pid;
}

void job_wait_for_pids(void)
{
	const struct job *job;

	LIST_FOREACH(job, &jobs, link)
		wait_for_pid(job);
}

pid_t job_leader(uint32_t id)
{
	const struct job *job = find(id);

	return job ? wait_for_pid(job) : -1;
}

void job_signal(uint32_t id, int signal, enum signal_scope scope)
{
	pid_t pid = job_leader(id);

	if (pid > 0 && (scope == SCOPE_LEADER || kill(-pid, signal) < 0 || scope == SCOPE_TREE))
		(void)kill(pid, signal);
	if (scope == SCOPE_TREE)
		job_marker_kill(id);
}

bool job_of(pid_t pid, uint32_t *id)
{
	const struct job *job;

	LIST_FOREACH(job, &jobs, link) {
		if (job->pid == pid) {
			*id = job->process.job;
			return true;
		}
	}
	return false;
}

struct init_ended job_end(uint32_t id, int status)
{
	struct job *job = find(id);
	const struct failure *failure = job->process.failure;
	struct init_ended ended = { id, status, failure->stage, failure->error, clock_now_ms() };

	LIST_REMOVE(job, link);
	job_free(job);
	return ended;
}
