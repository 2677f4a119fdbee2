#include "seccomp/rules.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <sched.h>
#include <seccomp.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include <linux/netlink.h>
#include <linux/sched.h>
#include <linux/sockios.h>

#include "base/cleanup.h"

enum { LAST_ERRNO = 255 };

struct name {
	const char *name;
	uint64_t value;
};

/* Calls that an older libseccomp does not know. From 424 on, x86-64 and arm64 number them alike. */
static const struct name recent_calls[] = {
	{ "mount_setattr", 442 },
	{ "quotactl_fd", 443 },
	{ "landlock_create_ruleset", 444 },
	{ "landlock_add_rule", 445 },
	{ "landlock_restrict_self", 446 },
	{ "memfd_secret", 447 },
	{ "process_mrelease", 448 },
	{ "futex_waitv", 449 },
	{ "set_mempolicy_home_node", 450 },
	{ "cachestat", 451 },
	{ "fchmodat2", 452 },
	{ "map_shadow_stack", 453 },
	{ "futex_wake", 454 },
	{ "futex_wait", 455 },
	{ "futex_requeue", 456 },
	{ "statmount", 457 },
	{ "listmount", 458 },
	{ "lsm_get_self_attr", 459 },
	{ "lsm_set_self_attr", 460 },
	{ "lsm_list_modules", 461 },
	{ "mseal", 462 },
	{ "setxattrat", 463 },
	{ "getxattrat", 464 },
	{ "listxattrat", 465 },
	{ "removexattrat", 466 },
	{ "open_tree_attr", 467 },
	{ "file_getattr", 468 },
	{ "file_setattr", 469 },
	{ "listns", 470 },
};

/* Only values that x86-64 and arm64 agree on, so that either can compile for the other. */
/* clang-format off */
#define C(name) { #name, name }
static const struct name constants[] = {
	C(AF_UNIX), C(AF_INET), C(AF_INET6), C(AF_NETLINK), C(AF_PACKET), C(AF_ALG), C(AF_VSOCK),
	C(SOCK_STREAM), C(SOCK_DGRAM), C(SOCK_RAW), C(SOCK_SEQPACKET), C(SOCK_CLOEXEC),
	C(SOCK_NONBLOCK), C(SOL_SOCKET),
	C(IPPROTO_IP), C(IPPROTO_IPV6), C(IPPROTO_TCP), C(IPPROTO_UDP), C(IPPROTO_ICMP),
	C(IPPROTO_ICMPV6), C(IPPROTO_SCTP), C(IPPROTO_RAW),
	C(NETLINK_ROUTE), C(NETLINK_SOCK_DIAG), C(NETLINK_AUDIT), C(NETLINK_NETFILTER),
	C(NETLINK_KOBJECT_UEVENT), C(NETLINK_GENERIC),
	C(CLONE_NEWUSER), C(CLONE_NEWNS), C(CLONE_NEWPID), C(CLONE_NEWNET), C(CLONE_NEWIPC),
	C(CLONE_NEWUTS), C(CLONE_NEWCGROUP), C(CLONE_NEWTIME), C(CLONE_THREAD), C(CLONE_VM),
	C(TIOCSTI), C(TIOCLINUX), C(TIOCSETD), C(TCGETS), C(TIOCGWINSZ), C(FIONREAD), C(FIONBIO),
	C(SIOCINQ), C(SIOCOUTQ), C(SIOCGIFINDEX), C(SIOCGIFNAME),
	C(PROT_READ), C(PROT_WRITE), C(PROT_EXEC), C(MAP_SHARED), C(MAP_PRIVATE), C(MAP_ANONYMOUS),
	C(O_ACCMODE), C(O_RDONLY), C(O_WRONLY), C(O_RDWR), C(O_CREAT), C(O_TRUNC),
	C(F_GETFD), C(F_SETFD), C(F_GETFL), C(F_SETFL), C(F_DUPFD_CLOEXEC), C(F_GETPIPE_SZ),
	C(F_SETPIPE_SZ),
	C(PR_SET_NAME), C(PR_GET_NAME), C(PR_SET_DUMPABLE), C(PR_GET_DUMPABLE),
};
/* clang-format on */

/* Second names, which strerrorname_np() does not give. */
static const struct name errno_aliases[] = { C(ENOTSUP), C(EWOULDBLOCK) };

static const struct name *find(const struct name *table, size_t n, const char *name)
{
	for (size_t i = 0; i < n; i++)
		if (strcmp(table[i].name, name) == 0)
			return &table[i];
	return NULL;
}

bool names_is_syscall(const char *name)
{
	return seccomp_syscall_resolve_name(name) != __NR_SCMP_ERROR ||
	       find(recent_calls, ARRAY_LEN(recent_calls), name);
}

int names_kernel_number(const char *name, uint32_t arch)
{
	const struct name *recent = find(recent_calls, ARRAY_LEN(recent_calls), name);

	return recent ? (int)recent->value : seccomp_syscall_resolve_name_arch(arch, name);
}

bool names_syscall(const char *name, uint32_t arch, int *number)
{
	if (seccomp_syscall_resolve_name_arch(arch, name) >= 0) {
		*number = seccomp_syscall_resolve_name(name);
		return true;
	}
	/* libseccomp translates a number by its name, so a nameless one works only natively. */
	*number = names_kernel_number(name, arch);
	return *number >= 0 && arch == seccomp_arch_native();
}

bool names_constant(const char *name, uint64_t *value)
{
	const struct name *found = find(constants, ARRAY_LEN(constants), name);

	if (found)
		*value = found->value;
	return found;
}

int names_errno(const char *name)
{
	const struct name *alias = find(errno_aliases, ARRAY_LEN(errno_aliases), name);

	for (int number = 1; number <= LAST_ERRNO; number++) {
		const char *known = strerrorname_np(number);

		if (known && strcmp(known, name) == 0)
			return number;
	}
	return alias ? (int)alias->value : 0;
}
