/* pretend STEP CMD...: runs CMD under a filter that skips one step, and claims success or not. */
#include <errno.h>
#include <linux/fs.h>
#include <seccomp.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

static const struct {
	const char *step, *call;
	unsigned int argument, option; /* the latter, unless 0, must be in the former */
	unsigned int error;
} steps[] = {
	{ "seccomp", "prctl", 0, PR_SET_SECCOMP, 0 },
	{ "mount_setattr", "mount_setattr", 0, 0, 0 },
	{ "close_range", "close_range", 0, 0, 0 },
	{ "reflink", "ioctl", 1, FICLONE, 0 },
	{ "bounding_set", "prctl", 0, PR_CAPBSET_DROP, EINVAL },
	{ "no-ptrace", "ptrace", 0, 0, EPERM },
};

int main(int argc, char **argv)
{
	scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);

	if (argc < 3 || !filter)
		return 2;
	for (size_t i = 0; i < sizeof(steps) / sizeof(steps[0]); i++)
		if (strcmp(steps[i].step, argv[1]) == 0 &&
		    seccomp_rule_add(filter, SCMP_ACT_ERRNO(steps[i].error),
				     seccomp_syscall_resolve_name(steps[i].call),
				     steps[i].option != 0,
				     SCMP_CMP(steps[i].argument, SCMP_CMP_EQ, steps[i].option)) < 0)
			return 2;
	if (seccomp_load(filter) < 0)
		return 2;
	execvp(argv[2], argv + 2);
	perror(argv[2]);
	return 2;
}
