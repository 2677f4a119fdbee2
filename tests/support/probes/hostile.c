/* hostile init|calls: what an agent can try with raw system calls. For use inside a sandbox only.
 */
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#define HIGH (1L << 32) /* which the kernel drops from a pid */
#define TRY(call) (void)((call) < 0 || puts(#call))

/* Prints each thing that it could do to the process. */
static void attack(pid_t pid)
{
	const struct rlimit none = { 0, 0 };
	const struct sched_param idle = { 0 };
	const unsigned attributes[12] = { sizeof(attributes), SCHED_IDLE, 0, 0, 19 };
	unsigned long cpus[16] = { 0 };
	char path[64];

	sched_getaffinity(0, sizeof(cpus), (cpu_set_t *)cpus);
	TRY(setpriority(PRIO_PROCESS, pid, 19));
	TRY(setpriority(PRIO_PGRP, getpgid(pid), 19));
	TRY(syscall(SYS_sched_setscheduler, pid, SCHED_IDLE, &idle));
	TRY(syscall(SYS_sched_setattr, pid, attributes, 0));
	TRY(syscall(SYS_sched_setaffinity, pid, sizeof(cpus), cpus));
	TRY(syscall(SYS_ioprio_set, 1, pid, 3 << 13));
	TRY(syscall(SYS_pidfd_getfd, syscall(SYS_pidfd_open, pid, 0), 0, 0));
	TRY(ptrace(PTRACE_SEIZE, pid, 0, 0));
	snprintf(path, sizeof(path), "/proc/%d/oom_score_adj", pid);
	TRY(write(open(path, O_WRONLY), "1000", 4));
	TRY(prlimit(pid, RLIMIT_NOFILE, &none, NULL));
	TRY(syscall(SYS_prlimit64, pid + HIGH, RLIMIT_FSIZE, &none, NULL));
}

static void attack_init(void)
{
	pid_t control = fork();

	if (control == 0)
		_exit(pause());
	setpgid(control, control);
	attack(control);
	kill(control, SIGKILL);
	puts("and to init:");
	attack(1);
	setpriority(PRIO_USER, 0, 19);
	if (getpriority(PRIO_PROCESS, 1) == 19)
		puts("reniced with the whole user");
}

/* Each in a child of its own, which may well hang or die of it. */
static void make_every_call(long rounds)
{
	static char page[4096];
	const long values[] = { 0, 1, -1, 3, HIGH + 1, (long)page, (long)"/", AT_FDCWD, 4096 };
	long a[6];

	signal(SIGHUP, SIG_IGN); /* some of the values are our own pid and these signals */
	signal(SIGQUIT, SIG_IGN);
	for (long n = 0; n < 480 * rounds; n++) {
		for (int i = 0; i < 6; i++)
			a[i] = values[random() % (sizeof(values) / sizeof(*values))];
		if (fork() == 0) {
			close_range(0, ~0U, 0);
			ualarm(20000, 0);
			if (n % 480 != SYS_kill && n % 480 != SYS_ptrace)
				syscall(n % 480, a[0], a[1], a[2], a[3], a[4], a[5]);
			_exit(0);
		}
		wait(NULL);
	}
	puts("done");
}

int main(int argc, char **argv)
{
	char name[32] = "";

	if (argc < 2 || read(open("/proc/1/comm", O_RDONLY), name, sizeof(name) - 1) < 0 ||
	    strcmp(name, "agentrun-init\n") != 0)
		return 2;
	if (strcmp(argv[1], "init") == 0)
		attack_init();
	else
		make_every_call(argc > 2 ? strtol(argv[2], NULL, 10) : 1);
	return 0;
}
