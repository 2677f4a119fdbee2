#include "init/process.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "base/alloc.h"
#include "base/io.h"
#include "base/text.h"

#define PASSWD_MAX (16U << 20)

enum { FIELD_NAME, FIELD_UID = 2, FIELD_GID, FIELD_HOME = 5, FIELDS };

static bool parse_passwd_line(char *line, const char *name, struct user *user, struct strv *env)
{
	char *field[FIELDS];
	uint64_t uid, gid;

	for (int i = 0; i < FIELDS; i++)
		if (!(field[i] = strsep(&line, ":")))
			return false;
	if ((strcmp(field[FIELD_NAME], name) != 0 && strcmp(field[FIELD_UID], name) != 0) ||
	    !text_to_u64(field[FIELD_UID], UINT32_MAX - 1, &uid) ||
	    !text_to_u64(field[FIELD_GID], UINT32_MAX - 1, &gid))
		return false;
	*user = (struct user){ uid != getuid(), (uid_t)uid, getuid(), (gid_t)gid, getgid() };
	strv_setenv(env, "HOME", field[FIELD_HOME]);
	strv_setenv(env, "USER", field[FIELD_NAME]);
	strv_setenv(env, "LOGNAME", field[FIELD_NAME]);
	return true;
}

/* UID:GID, which need not be in /etc/passwd. */
static bool parse_ids(const char *name, struct user *user)
{
	AUTO_FREE char *copy = xstrdup(name);
	char *group = copy;
	uint64_t uid, gid;

	if (!text_to_u64(strsep(&group, ":"), UINT32_MAX - 1, &uid) || !group ||
	    !text_to_u64(group, UINT32_MAX - 1, &gid))
		return false;
	*user = (struct user){ uid != getuid(), (uid_t)uid, getuid(), (gid_t)gid, getgid() };
	return true;
}

int user_find(const char *name, struct user *user, struct strv *env)
{
	AUTO_BUF struct buf passwd = { 0 };

	if (parse_ids(name, user))
		return 0;
	if (read_file(AT_FDCWD, "/etc/passwd", PASSWD_MAX, &passwd) < 0)
		return -1;
	for (char *rest = passwd.data; rest;)
		if (parse_passwd_line(strsep(&rest, "\n"), name, user, env))
			return 0;
	errno = ENOENT;
	return -1;
}

int user_unshare(const struct user *user)
{
	return user->other ? unshare(CLONE_NEWUSER) : 0;
}

static int write_map(const char *path, unsigned inner, unsigned outer)
{
	char line[32];

	(void)snprintf(line, sizeof(line), "%u %u 1", inner, outer);
	return write_existing(AT_FDCWD, path, line);
}

int user_switch(const struct user *user)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = { 0 };

	if (!user->other)
		return 0;
	if (prctl(PR_SET_DUMPABLE, 1) < 0 ||
	    write_existing(AT_FDCWD, "/proc/self/setgroups", "deny") < 0 ||
	    write_map("/proc/self/uid_map", user->uid, user->outer_uid) < 0 ||
	    write_map("/proc/self/gid_map", user->gid, user->outer_gid) < 0)
		return -1;
	for (int cap = 0; prctl(PR_CAPBSET_DROP, cap) == 0; cap++)
		continue;
	/* EINVAL is the end of the kernel's list. */
	return errno == EINVAL ? (int)syscall(SYS_capset, &header, none) : -1;
}
