#include "init/privileges.h"

#include <fcntl.h>
#include <string.h>
#include <sys/fsuid.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/alloc.h"
#include "base/procfs.h"
#include "protocol/capabilities.h"

static bool many;

bool privileges_many(void)
{
	return many;
}

int privileges_keep(uint32_t capabilities)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {
		{ .effective = capabilities, .permitted = capabilities },
	};

	return (int)syscall(SYS_capset, &header, sets);
}

int privileges_init_many(void)
{
	many = true;
	for (uint32_t own = CAPS_INIT & ~CAPS_USERS; own; own &= own - 1)
		if (prctl(PR_CAPBSET_DROP, __builtin_ctz(own)) < 0)
			return -1;
	return privileges_keep(CAPS_INIT);
}

/* The lines "Uid:" and "Gid:" give the real, effective, saved and filesystem id. */
static uint32_t filesystem_id(const char *status, const char *key)
{
	char *at = (char *)procfs_find(status, key);
	uint32_t id = UINT32_MAX;

	for (int column = 0; at && column < 4; column++)
		id = (uint32_t)strtoul(at, &at, 10);
	return id;
}

/* The C library's wrapper would change every thread. */
static int take_groups(const char *status)
{
	char *at = (char *)procfs_find(status, "Groups:");
	AUTO_FREE gid_t *groups = NULL;
	size_t n = 0;

	while (at && *(at += strspn(at, " \t")) >= '0' && *at <= '9')
		ARRAY_PUSH(groups, n, (gid_t)strtoul(at, &at, 10));
	return (int)syscall(SYS_setgroups, n, groups);
}

/* What a process holds in a user namespace of its own counts for nothing in ours. */
static uint32_t capabilities_here(int task, const char *status)
{
	struct stat ours, theirs;

	if (stat("/proc/self/ns/user", &ours) < 0 || fstatat(task, "ns/user", &theirs, 0) < 0 ||
	    ours.st_ino != theirs.st_ino)
		return 0;
	return strtoull(procfs_find(status, "CapEff:") ?: "", NULL, 16) & CAPS_FILES;
}

int privileges_act_as(pid_t tid)
{
	AUTO_FREE char *path = xasprintf("/proc/%d", tid), *status = NULL;
	AUTO_CLOSE int task = -1;
	uint32_t uid, gid, capabilities;

	if (!many)
		return 0;
	task = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	status = procfs_read(task, "status");
	if (!status || take_groups(status) < 0)
		return -1;
	uid = filesystem_id(status, "Uid:");
	gid = filesystem_id(status, "Gid:");
	capabilities = capabilities_here(task, status);
	setfsgid(gid);
	setfsuid(uid);
	errno = EPERM;
	if ((gid_t)setfsgid(UINT32_MAX) != gid || (uid_t)setfsuid(UINT32_MAX) != uid)
		return -1;
	/* Paths start at /proc/TID, which is closed to others once a process has changed user. */
	return privileges_keep(capabilities | 1U << CAP_SYS_PTRACE);
}
