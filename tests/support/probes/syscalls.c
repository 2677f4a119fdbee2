/* Tries each call in a child of its own, and prints "NAME RESULT": ok, an errno or a signal. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <linux/netlink.h>

/* The kernel ignores this bit of an int argument; a careless filter does not. */
#define HIGH (1L << 32)
#define X32_BIT 0x40000000L
#define BAD_POINTER 1L

static long type_into_own_terminal(long request)
{
	int master = posix_openpt(O_RDWR | O_NOCTTY);

	if (master < 0 || unlockpt(master) < 0 || setsid() < 0)
		abort();
	return syscall(SYS_ioctl, open(ptsname(master), O_RDWR), request, "x");
}

#ifdef __x86_64__
static long call_as_i386(long number)
{
	__asm__ volatile("int $0x80" : "+a"(number) : : "r8", "r9", "r10", "r11", "memory");
	return number;
}
#endif

static const struct probe {
	const char *name;
	long number;
	long args[4];
	long (*special)(long number);
} probes[] = {
	{ "unshare-user", SYS_unshare, { CLONE_NEWUSER }, NULL },
	{ "unshare-files", SYS_unshare, { CLONE_FILES }, NULL },
	{ "clone-user", SYS_clone, { CLONE_NEWUSER | SIGCHLD }, NULL },
	{ "clone-user-high", SYS_clone, { HIGH | CLONE_NEWUSER | SIGCHLD }, NULL },
	{ "clone3", SYS_clone3, { 0 }, NULL },
	{ "setns", SYS_setns, { -1 }, NULL },
	{ "mount", SYS_mount, { BAD_POINTER, BAD_POINTER, BAD_POINTER }, NULL },
	{ "open_tree", SYS_open_tree, { -1, BAD_POINTER }, NULL },
	{ "bpf", SYS_bpf, { -1 }, NULL },
	{ "io_uring", SYS_io_uring_setup, { 1, BAD_POINTER }, NULL },
	{ "keyctl", SYS_keyctl, { -1 }, NULL },
	{ "add_key", SYS_add_key, { BAD_POINTER }, NULL },
	{ "perf", SYS_perf_event_open, { 0, 0, 0, 0 }, NULL },
	{ "ptrace", SYS_ptrace, { 2 /* PTRACE_PEEKDATA */, -1 }, NULL },
	{ "sysv-ipc", SYS_shmctl, { -1 }, NULL },
	{ "unix", SYS_socket, { AF_UNIX, SOCK_STREAM }, NULL },
	{ "tcp", SYS_socket, { AF_INET, SOCK_STREAM | SOCK_CLOEXEC, IPPROTO_TCP }, NULL },
	{ "vsock", SYS_socket, { AF_VSOCK, SOCK_STREAM }, NULL },
	{ "vsock-high", SYS_socket, { HIGH | AF_VSOCK, SOCK_STREAM }, NULL },
	{ "packet", SYS_socket, { AF_PACKET, SOCK_RAW }, NULL },
	{ "packet-by-type", SYS_socket, { AF_INET, SOCK_PACKET }, NULL },
	{ "sctp", SYS_socket, { AF_INET, SOCK_SEQPACKET }, NULL },
	{ "netfilter", SYS_socket, { AF_NETLINK, SOCK_RAW, NETLINK_NETFILTER }, NULL },
	{ "tiocsti", TIOCSTI, { 0 }, type_into_own_terminal },
	{ "tiocsti-high", HIGH | TIOCSTI, { 0 }, type_into_own_terminal },
	{ "tioclinux", TIOCLINUX, { 0 }, type_into_own_terminal },
	{ "unassigned", 1000, { 0 }, NULL },
#ifdef __x86_64__
	{ "i386", 20 /* getpid */, { 0 }, call_as_i386 },
	{ "x32", X32_BIT | SYS_getpid, { 0 }, NULL },
#endif
};

static int attempt(const struct probe *probe)
{
	const long *args = probe->args;
	long r = probe->special ? probe->special(probe->number) :
				  syscall(probe->number, args[0], args[1], args[2], args[3], 0, 0);

	return r < 0 ? errno : 0;
}

int main(void)
{
	setrlimit(RLIMIT_CORE, &(struct rlimit){ 0 });
	for (size_t i = 0; i < sizeof(probes) / sizeof(probes[0]); i++) {
		pid_t child = fork();
		int status;

		if (child == 0)
			_exit(attempt(&probes[i]));
		if (child < 0 || waitpid(child, &status, 0) < 0)
			return 1;
		if (WIFSIGNALED(status))
			printf("%s SIG%s\n", probes[i].name, sigabbrev_np(WTERMSIG(status)));
		else
			printf("%s %s\n", probes[i].name,
			       status ? strerrorname_np(WEXITSTATUS(status)) : "ok");
	}
	return 0;
}
