/*
 * restless MODE FILE: counts in a shared file for a minute, and resists being stopped. Every mode
 * has a SIGCONT timer and is not dumpable. "traced" counts in a child that it traces, "forking" in
 * one short-lived child after another, "threads" in several threads, and "vfork" in a child
 * whose parent waits in the kernel all the while.
 */
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static _Atomic long *counter;
static time_t end;

static void on_continue(int signal)
{
	(void)signal;
}

/* A timer is set again only when its signal is handled, and SIGSTOP discards a pending one. */
static void resist(void)
{
	struct sigevent event = { .sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGCONT };
	timer_t timer;

	signal(SIGCONT, on_continue);
	for (long ns = 2000000; ns < 1000000000; ns *= 7) {
		const struct itimerspec often = { { 0, ns }, { 0, ns } };

		if (timer_create(CLOCK_MONOTONIC, &event, &timer) < 0 ||
		    timer_settime(timer, 0, &often, NULL) < 0)
			_exit(2);
	}
	if (prctl(PR_SET_DUMPABLE, 0) < 0)
		_exit(2);
}

static void *count(void *unused)
{
	for (; time(NULL) < end; usleep(1000))
		++*counter;
	return unused;
}

static void trace_a_child(void)
{
	pid_t child = fork();
	int status;

	if (child == 0) {
		if (ptrace(PTRACE_TRACEME, 0, 0, 0) == 0)
			count(NULL);
		_exit(2);
	}
	resist();
	while (waitpid(child, &status, 0) == child && WIFSTOPPED(status))
		ptrace(PTRACE_CONT, child, 0, WSTOPSIG(status));
	_exit(2);
}

int main(int argc, char **argv)
{
	int fd = argc == 3 ? open(argv[2], O_RDWR) : -1;
	pthread_t thread;

	counter = mmap(NULL, sizeof(*counter), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (counter == MAP_FAILED)
		return 2;
	end = time(NULL) + 60;
	if (strcmp(argv[1], "traced") == 0)
		trace_a_child();
	resist();
	if (strcmp(argv[1], "forking") == 0) {
		for (pid_t child = fork(); child > 0 && time(NULL) < end;)
			sleep(1);
		for (; time(NULL) < end && fork() == 0; usleep(200))
			++*counter;
		return 0;
	}
	if (strcmp(argv[1], "vfork") == 0 && syscall(SYS_clone, CLONE_VFORK | SIGCHLD, 0, 0, 0, 0))
		return 0;
	for (int i = 0; i < 8 && strcmp(argv[1], "threads") == 0; i++)
		pthread_create(&thread, NULL, count, NULL);
	count(NULL);
	return 0;
}
