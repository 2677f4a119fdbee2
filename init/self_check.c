#include "init/process.h"

#include <dirent.h>
#include <fcntl.h>
#include <linux/seccomp.h>
#include <string.h>
#include <sys/prctl.h>

#include "init/gvisor.h"

#define FILTERS_KEY "\nSeccomp_filters:"

int self_check_descriptors(int count, struct error *err)
{
	DIR *list = opendir("/proc/self/fd");
	long stray = 0;

	if (!list)
		return fail_errno(err, "init cannot list its descriptors");
	for (const struct dirent *entry; (entry = readdir(list));) {
		long fd = strtol(entry->d_name, NULL, 10);

		if (fd >= count && fd != dirfd(list))
			stray = fd;
	}
	closedir(list);
	if (stray)
		return fail(err, EPERM,
			    "the sandbox failed its check: descriptor %ld leaked into it", stray);
	return 0;
}

/* Uses only read(), which every profile allows. The buffer has room for a long list of groups. */
static long count_filters(int status)
{
	static char text[1U << 20];
	ssize_t len = read(status, text, sizeof(text) - 1);
	const char *line =
		len > 0 ? memmem(text, (size_t)len, FILTERS_KEY, strlen(FILTERS_KEY)) : NULL;

	return line ? strtol(line + strlen(FILTERS_KEY), NULL, 10) : -1;
}

int self_check_install_filter(const struct sock_fprog *filter)
{
	int before = open("/proc/self/status", O_RDONLY | O_CLOEXEC);
	int after = open("/proc/self/status", O_RDONLY | O_CLOEXEC);
	long inherited = count_filters(before);

	if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, filter) < 0)
		return -1;
	if (guest_is_running()) /* gVisor does not count filters */
		return 0;
	if (inherited >= 0 && count_filters(after) == inherited + 1)
		return 0;
	errno = ENOTRECOVERABLE;
	return -1;
}
