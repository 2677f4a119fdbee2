/*
 * Runs agentrun, and spoils one system call of one of its processes.
 *
 *     inject LOG PROCESS CALL N ACTION PROGRAM ARGUMENT...
 *
 * Unlike strace, this can pick one process or thread of a tree. PROCESS is a pattern for its
 * descent: "0.2" is the second child of the first. ACTION is an errno to return instead (0 claims
 * success), or a shell command to run first, with the process in $PID. LOG gets "PROCESS CALL N"
 * for each call, and "spoilt" after the one that was. Programs not of the product are let go.
 */

#include <ctype.h>
#include <elf.h>
#include <fnmatch.h>
#include <seccomp.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

enum { TASKS_MAX = 256, CALLS_MAX = 1024 };

static struct task {
	pid_t pid;
	char name[64];
	unsigned children, calls[CALLS_MAX];
	bool waits_for_name, failing;
} tasks[TASKS_MAX];

static const char *process, *call, *action;
static int nth;
static FILE *journal;

static struct task *find(pid_t pid)
{
	for (struct task *t = tasks; t < tasks + TASKS_MAX; t++)
		if (t->pid == pid || !t->pid) {
			t->pid = pid;
			return t;
		}
	abort();
}

/* On the way in, this cancels the call. On the way out, it sets the result. */
static void spoil(pid_t pid)
{
	struct user_regs_struct regs;
	struct iovec all = { &regs, sizeof(regs) };

	ptrace(PTRACE_GETREGSET, pid, NT_PRSTATUS, &all);
#ifdef __x86_64__
	regs.orig_rax = -1;
	regs.rax = -strtol(action, NULL, 10);
#else
	ptrace(PTRACE_SETREGSET, pid, NT_ARM_SYSTEM_CALL,
	       &(struct iovec){ &(int){ -1 }, sizeof(int) });
	regs.regs[0] = -strtol(action, NULL, 10);
#endif
	ptrace(PTRACE_SETREGSET, pid, NT_PRSTATUS, &all);
}

static void run_action(pid_t pid)
{
	char command[4096];

	snprintf(command, sizeof(command), "PID=%d; %s", pid, action);
	if (system(command) != 0) /* NOLINT(cert-env33-c): it is a shell command */
		exit(98);
}

static void on_call(struct task *t)
{
	struct __ptrace_syscall_info info = { 0 };
	char *name;
	int n;

	if (t->failing)
		spoil(t->pid);
	t->failing = false;
	ptrace(PTRACE_GET_SYSCALL_INFO, t->pid, sizeof(info), &info);
	if (info.op != PTRACE_SYSCALL_INFO_ENTRY || info.entry.nr >= CALLS_MAX ||
	    !(name = seccomp_syscall_resolve_num_arch(SCMP_ARCH_NATIVE, (int)info.entry.nr)))
		return;
	n = (int)++t->calls[info.entry.nr];
	fprintf(journal, "%s %s %d\n", t->name, name, n);
	if (n == nth && fnmatch(process, t->name, 0) == 0 && strcmp(name, call) == 0) {
		fputs("spoilt\n", journal);
		t->failing = isdigit(*action);
		if (t->failing)
			spoil(t->pid);
		else
			run_action(t->pid);
	}
	free(name);
}

static void on_child(struct task *parent)
{
	unsigned long pid;
	struct task *child;

	if (ptrace(PTRACE_GETEVENTMSG, parent->pid, 0, &pid) < 0)
		return;
	child = find((pid_t)pid);
	snprintf(child->name, sizeof(child->name), "%.50s.%u", parent->name, ++parent->children);
	if (child->waits_for_name)
		ptrace(PTRACE_SYSCALL, child->pid, 0, 0);
}

static bool executes_the_product(pid_t pid)
{
	char path[64], name[4096] = "";
	FILE *arguments;

	snprintf(path, sizeof(path), "/proc/%d/cmdline", pid);
	if ((arguments = fopen(path, "re"))) {
		(void)!fgets(name, sizeof(name), arguments);
		fclose(arguments);
	}
	return fnmatch("agentrun*", basename(name), 0) == 0;
}

static void on_stop(struct task *t, int signal, int event)
{
	if (!*t->name) {
		t->waits_for_name = true;
		return;
	}
	if (event == PTRACE_EVENT_EXEC && !executes_the_product(t->pid)) {
		ptrace(PTRACE_DETACH, t->pid, 0, 0);
		return;
	}
	if (signal == SIGABRT) /* the first process of a namespace, if traced, would outlive it */
		kill(t->pid, SIGKILL);
	if (signal == (SIGTRAP | 0x80))
		on_call(t);
	else if (event >= PTRACE_EVENT_FORK && event <= PTRACE_EVENT_CLONE)
		on_child(t);
	ptrace(PTRACE_SYSCALL, t->pid, 0, event || signal & 0x80 ? 0 : signal);
}

/* The children of one that was killed as it forked. */
static void free_the_nameless(void)
{
	for (struct task *t = tasks; t->pid; t++)
		if (t->waits_for_name && !*t->name)
			ptrace(PTRACE_DETACH, t->pid, 0, 0);
}

int main(int argc, char **argv)
{
	int status, result = 99, go[2];
	pid_t first, pid;

	if (argc < 7 || pipe(go) < 0 || !(journal = fopen(argv[1], "we")))
		return result;
	process = argv[2];
	call = argv[3];
	nth = (int)strtol(argv[4], NULL, 10);
	action = argv[5];
	if ((first = fork()) == 0) {
		if (read(go[0], &status, 1) == 1 && close(go[0]) == 0 && close(go[1]) == 0)
			execvp(argv[6], argv + 6);
		_exit(result);
	}
	strcpy(find(first)->name, "0");
	if (ptrace(PTRACE_SEIZE, first, 0,
		   PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK |
			   PTRACE_O_TRACECLONE | PTRACE_O_TRACEEXEC | PTRACE_O_EXITKILL) < 0 ||
	    write(go[1], "", 1) != 1)
		return result;
	while ((pid = waitpid(-1, &status, __WALL)) > 0) {
		if (WIFSTOPPED(status)) {
			on_stop(find(pid), WSTOPSIG(status), status >> 16);
		} else if (pid == first) {
			result = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
			free_the_nameless();
		}
	}
	return result;
}
