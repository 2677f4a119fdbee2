#include "init/fork_server.h"

#include <linux/seccomp.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#define THREAD_STACK_SIZE (128U << 10)
#define CHILD_STACK_SIZE (8U << 20) /* for a script, execvp() copies the argument vector there */

static struct {
	bool tried;
	atomic_bool idle;
	sem_t work, filtered;
	char *stack;
	struct process *process;
	_Atomic pid_t *pid;
} starter;

static int child(void *process)
{
	process_become(process, true);
}

static void start_one(void)
{
	char **own_environment = environ;
	int streams[3];

	memcpy(streams, starter.process->streams, sizeof(streams));
	if (clone(child, starter.stack + CHILD_STACK_SIZE,
		  CLONE_VM | CLONE_VFORK | CLONE_PARENT_SETTID | SIGCHLD, starter.process,
		  starter.pid) < 0) {
		*starter.process->failure = (struct failure){ JOB_FAILED_SETUP, errno };
		*starter.pid = -1;
		(void)kill(getpid(), SIGCHLD);
	}
	environ = own_environment;
	for (int i = 0; i < 3; i++)
		close_fd(&streams[i]);
}

static void *serve(void *filter)
{
	bool usable = prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, filter) == 0;

	starter.idle = usable;
	sem_post(&starter.filtered);
	if (!usable)
		return NULL;
	for (;;) {
		if (sem_wait(&starter.work) == 0) {
			start_one();
			starter.idle = true;
		}
	}
}

static void make_thread(const struct sock_fprog *filter)
{
	pthread_attr_t attributes;
	pthread_t thread;

	starter.tried = true;
	starter.stack = mmap(NULL, CHILD_STACK_SIZE, PROT_READ | PROT_WRITE,
			     MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK | MAP_NORESERVE, -1, 0);
	if (starter.stack == MAP_FAILED || sem_init(&starter.work, 0, 0) < 0 ||
	    sem_init(&starter.filtered, 0, 0) < 0 || pthread_attr_init(&attributes) != 0)
		return;
	(void)madvise(starter.stack, CHILD_STACK_SIZE, MADV_NOHUGEPAGE);
	if (pthread_attr_setstacksize(&attributes, THREAD_STACK_SIZE) == 0 &&
	    pthread_create(&thread, &attributes, serve, (void *)filter) == 0)
		(void)TEMP_FAILURE_RETRY(sem_wait(&starter.filtered));
	pthread_attr_destroy(&attributes);
}

bool fork_server_start(struct process *process, _Atomic pid_t *pid)
{
	if (!starter.tried)
		make_thread(process->filter);
	if (!atomic_exchange(&starter.idle, false))
		return false;
	starter.process = process;
	starter.pid = pid;
	sem_post(&starter.work);
	return true;
}
