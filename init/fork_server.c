#include "init/process.h"

#include <linux/seccomp.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#define CHILD_STACK_SIZE (8U << 20) /* for a script, execvp() copies the argument vector there */

static struct {
	bool tried;
	atomic_bool idle;
	sem_t work, filtered;
	char *stack;
	struct process *process;
	_Atomic pid_t *pid;
} server;

static int child(void *process)
{
	process_exec(process, true);
}

static void start_child(void)
{
	char **own_environment = environ;
	int streams[3];

	memcpy(streams, server.process->streams, sizeof(streams));
	if (clone(child, server.stack + CHILD_STACK_SIZE,
		  CLONE_VM | CLONE_VFORK | CLONE_PARENT_SETTID | SIGCHLD, server.process,
		  server.pid) < 0) {
		*server.process->failure = (struct failure){ JOB_FAILED_SETUP, errno };
		*server.pid = -1;
		(void)kill(getpid(), SIGCHLD);
	}
	environ = own_environment;
	for (int i = 0; i < 3; i++)
		close_fd(&streams[i]);
}

static void *serve(void *filter)
{
	bool usable = prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, filter) == 0;

	server.idle = usable;
	sem_post(&server.filtered);
	if (!usable)
		return NULL;
	for (;;) {
		if (sem_wait(&server.work) == 0) {
			start_child();
			server.idle = true;
		}
	}
}

static void make_thread(const struct sock_fprog *filter)
{
	pthread_t thread;

	server.tried = true;
	server.stack = mmap(NULL, CHILD_STACK_SIZE, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK | MAP_NORESERVE, -1, 0);
	if (server.stack == MAP_FAILED || sem_init(&server.work, 0, 0) < 0 ||
	    sem_init(&server.filtered, 0, 0) < 0)
		return;
	(void)madvise(server.stack, CHILD_STACK_SIZE, MADV_NOHUGEPAGE);
	if (pthread_create(&thread, NULL, serve, (void *)filter) == 0)
		(void)TEMP_FAILURE_RETRY(sem_wait(&server.filtered));
}

bool fork_server_start(struct process *process, _Atomic pid_t *pid)
{
	if (!server.tried)
		make_thread(process->filter);
	if (!atomic_exchange(&server.idle, false))
		return false;
	server.process = process;
	server.pid = pid;
	sem_post(&server.work);
	return true;
}
