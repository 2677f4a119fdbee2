#include "init/process.h"

#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/time.h>

#include "base/alloc.h"
#include "base/subprocess.h"
#include "init/gvisor.h"
#include "init/operations.h"
#include "protocol/init_list.h"

static char *select_one(const struct buf *description, enum init_tag tag)
{
	AUTO_STRV struct strv found = { 0 };

	init_list_select(description, tag, &found);
	return found.n ? xstrdup(found.v[0]) : NULL;
}

static void apply_overrides(struct process *p)
{
	for (size_t i = 0; i < p->overrides.n; i++) {
		const char *entry = p->overrides.v[i], *equals = strchrnul(entry, '=');
		AUTO_FREE char *name = xstrndup(entry, (size_t)(equals - entry));

		strv_setenv(&p->env, name, *equals ? equals + 1 : "");
	}
}

void process_parse(struct process *p, const struct buf *description)
{
	init_list_select(description, JOB_ARGUMENT, &p->argv);
	init_list_select(description, JOB_BASE_VARIABLE, &p->env);
	init_list_select(description, JOB_VARIABLE, &p->overrides);
	p->directory = select_one(description, JOB_DIRECTORY);
	p->user = select_one(description, JOB_USER);
	p->operation = select_one(description, JOB_OPERATION);
	apply_overrides(p);
}

void process_free(struct process *p)
{
	strv_free(&p->argv);
	strv_free(&p->env);
	strv_free(&p->overrides);
	free(p->directory);
	free(p->user);
	free(p->operation);
}

struct rusage process_total_usage(void)
{
	struct rusage own = { 0 }, total = { 0 };

	(void)getrusage(RUSAGE_SELF, &own);
	(void)getrusage(RUSAGE_CHILDREN, &total);
	timeradd(&total.ru_utime, &own.ru_utime, &total.ru_utime);
	timeradd(&total.ru_stime, &own.ru_stime, &total.ru_stime);
	total.ru_maxrss = MAX(total.ru_maxrss, own.ru_maxrss);
	return total;
}

/* gVisor lacks TIOCGPTPEER. */
static int open_slave(int master)
{
	const int flags = O_RDWR | O_NOCTTY | O_CLOEXEC;
	char path[32];
	unsigned number;

	if (!guest_is_running())
		return ioctl(master, TIOCGPTPEER, flags);
	if (ioctl(master, TIOCGPTN, &number) < 0)
		return -1;
	(void)snprintf(path, sizeof(path), "/dev/pts/%u", number);
	return open(path, flags);
}

int terminal_open(int *master, int *slave)
{
	*master = open("/dev/ptmx", O_RDWR | O_NOCTTY | O_CLOEXEC);
	if (*master < 0 || unlockpt(*master) < 0 || (*slave = open_slave(*master)) < 0)
		return -errno;
	return 0;
}

bool process_can_share_memory(const struct process *p)
{
	return p->job != INIT_MAIN_JOB && !p->user && !p->operation;
}

static int set_up_session(const struct process *p)
{
	int terminal = p->streams[p->streams[0] < 0];

	if (p->job == INIT_MAIN_JOB) {
		if (setpgid(0, 0) < 0)
			return -1;
		return p->terminal ? tcsetpgrp(terminal, getpid()) : 0;
	}
	if (setsid() < 0)
		return -1;
	return p->terminal ? ioctl(terminal, TIOCSCTTY, 0) : 0;
}

static int set_up_streams(const struct process *p)
{
	int fds[3];

	for (int i = 0; i < 3; i++)
		fds[i] = p->streams[i] >= 0 ? p->streams[i] : STDIN_FILENO;
	if (arrange_fds(fds, 3, NULL) < 0)
		return -1;
	/* File operations never exec, and a change of user makes us traceable before the exec. */
	return p->user || p->operation ? close_range(3, INT_MAX, 0) : 0;
}

/* Runs a built-in operation in place of a command. The exit status is an errno. */
static _Noreturn void run_operation(const struct process *p)
{
	struct error err = { "" };
	int r = operation_run(p, &err);

	if (r < 0)
		(void)!write(STDERR_FILENO, err.text, strlen(err.text));
	_exit(-r);
}

static enum job_stage execute(struct process *p, bool filtered)
{
	struct user user = { 0 };
	sigset_t none;

	sigemptyset(&none);
	errno = EINVAL;
	if (p->argv.n == 0 || set_up_session(p) < 0 || set_up_streams(p) < 0 ||
	    job_marker_set(p->job) < 0 || sigprocmask(SIG_SETMASK, &none, NULL) < 0)
		return JOB_FAILED_SETUP;
	if (p->user) {
		if (user_find(p->user, &user, &p->env) < 0)
			return JOB_FAILED_USER;
		apply_overrides(p);
	}
	if (user_unshare(&user) < 0 || (!filtered && self_check_install_filter(p->filter) < 0) ||
	    user_switch(&user) < 0)
		return JOB_FAILED_SETUP;
	if (p->directory && chdir(p->directory) < 0)
		return JOB_FAILED_CHDIR;
	environ = p->env.v; /* execvp() searches the PATH in it */
	if (p->operation)
		run_operation(p);
	execvp(p->argv.v[0], p->argv.v);
	return JOB_FAILED_EXEC;
}

void process_exec(struct process *p, bool filtered)
{
	p->failure->stage = execute(p, filtered);
	p->failure->error = errno;
	_exit(127);
}
