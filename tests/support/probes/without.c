/* without FEATURE CMD...: runs CMD under a filter that refuses one thing, as its absence would. */
#include <errno.h>
#include <linux/netlink.h>
#include <linux/sched.h>
#include <seccomp.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

static const struct {
	const char *feature, *call;
	int error;
	unsigned conditions;
	struct scmp_arg_cmp when[2];
} rules[] = {
	/* What a container runtime's default profile does. */
	{ "userns", "clone3", ENOSYS, 0, { { 0 } } },
	{ "userns",
	  "clone",
	  EPERM,
	  1,
	  { { 0, SCMP_CMP_MASKED_EQ, CLONE_NEWUSER, CLONE_NEWUSER } } },
	{ "userns", "unshare", EPERM, 0, { { 0 } } },
	{ "mount", "mount", EACCES, 0, { { 0 } } },
	{ "nftables",
	  "socket",
	  EPROTONOSUPPORT,
	  2,
	  { { 0, SCMP_CMP_EQ, AF_NETLINK, 0 }, { 2, SCMP_CMP_EQ, NETLINK_NETFILTER, 0 } } },
	{ "landlock", "landlock_create_ruleset", ENOSYS, 0, { { 0 } } },
	{ "seccomp", "seccomp", ENOSYS, 0, { { 0 } } },
};

int main(int argc, char **argv)
{
	scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);

	if (argc < 3 || !filter)
		return 2;
	for (size_t i = 0; i < sizeof(rules) / sizeof(rules[0]); i++)
		if (strcmp(rules[i].feature, argv[1]) == 0 &&
		    seccomp_rule_add_array(filter, SCMP_ACT_ERRNO(rules[i].error),
					   seccomp_syscall_resolve_name(rules[i].call),
					   rules[i].conditions, rules[i].when) < 0)
			return 2;
	if (seccomp_load(filter) < 0)
		return 2;
	execvp(argv[2], argv + 2);
	perror(argv[2]);
	return 2;
}
