#include "init/process.h"

#include <fcntl.h>
#include <grp.h>
#include <linux/magic.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/vfs.h>

#include "base/alloc.h"
#include "base/idmap.h"
#include "base/io.h"
#include "base/text.h"
#include "init/gvisor.h"
#include "init/privileges.h"
#include "protocol/capabilities.h"

#define TABLE_MAX (16U << 20)

/* Of /etc/passwd and /etc/group. */
enum { FIELD_NAME, FIELD_ID = 2, FIELD_GID, FIELD_MEMBERS = 3, FIELD_HOME = 5, FIELDS };

static bool parse_id(const char *text, uint32_t *id)
{
	uint64_t number;

	if (!text || !text_to_u64(text, UINT32_MAX - 1, &number))
		return false;
	*id = (uint32_t)number;
	return true;
}

/* Takes the next line that has `count` fields and an id. */
static bool next_entry(char **rest, char *field[static FIELDS], int count, uint32_t *id)
{
	for (char *line; (line = strsep(rest, "\n"));) {
		for (int i = 0; i < count; i++)
			field[i] = strsep(&line, ":");
		if (field[count - 1] && parse_id(field[FIELD_ID], id))
			return true;
	}
	return false;
}

static bool is_called(char *const *field, const char *name)
{
	return strcmp(field[FIELD_NAME], name) == 0 || strcmp(field[FIELD_ID], name) == 0;
}

static void set_names(struct strv *env, const char *name, const char *home)
{
	strv_setenv(env, "HOME", home);
	strv_setenv(env, "USER", name);
	strv_setenv(env, "LOGNAME", name);
}

static bool find_listed(const char *name, struct user *user, struct strv *env)
{
	AUTO_BUF struct buf passwd = { 0 };
	char *field[FIELDS];

	if (read_file(AT_FDCWD, "/etc/passwd", TABLE_MAX, &passwd) < 0)
		return false;
	for (char *rest = passwd.data; next_entry(&rest, field, FIELDS, &user->uid);) {
		if (is_called(field, name) && parse_id(field[FIELD_GID], &user->gid)) {
			set_names(env, field[FIELD_NAME], field[FIELD_HOME]);
			return true;
		}
	}
	errno = ENOENT;
	return false;
}

/* Docker would give it root's group, and with that the files that only root's group may read. */
static bool take_unlisted(const char *number, struct user *user, struct strv *env)
{
	if (!parse_id(number, &user->uid) || user->uid >= IDMAP_COUNT)
		return false;
	user->gid = user->uid;
	set_names(env, number, "/");
	return true;
}

/* The one group that is `wanted`, or else all that have the user as a member. */
static bool find_groups(const char *name, const char *wanted, struct user *user)
{
	AUTO_BUF struct buf groups = { 0 };
	char *field[FIELDS];
	gid_t gid;

	(void)!read_file(AT_FDCWD, "/etc/group", TABLE_MAX, &groups);
	for (char *rest = groups.data; next_entry(&rest, field, FIELD_MEMBERS + 1, &gid);) {
		if (wanted && is_called(field, wanted))
			return parse_id(field[FIELD_ID], &user->gid);
		for (char *member; !wanted && (member = strsep(&field[FIELD_MEMBERS], ","));)
			if (strcmp(member, name) == 0 && gid != user->gid)
				ARRAY_PUSH(user->groups, user->n_groups, gid);
	}
	return !wanted || parse_id(wanted, &user->gid);
}

static int find_among_many(const char *both, struct user *user, struct strv *env)
{
	AUTO_FREE char *name = xstrdup(both);
	char *group = name;

	strsep(&group, ":");
	if ((!find_listed(name, user, env) && !take_unlisted(name, user, env)) ||
	    !find_groups(strv_getenv(env, "USER"), group, user)) {
		errno = ENOENT;
		return -1;
	}
	ARRAY_PUSH(user->groups, user->n_groups, user->gid);
	user->other = true;
	return 0;
}

/* UID:GID, which need not be in /etc/passwd. */
static bool parse_ids(const char *both, struct user *user)
{
	AUTO_FREE char *copy = xstrdup(both);
	char *group = copy;

	return parse_id(strsep(&group, ":"), &user->uid) && parse_id(group, &user->gid);
}

int user_find(const char *name, struct user *user, struct strv *env)
{
	*user = (struct user){ .outer_uid = getuid(), .outer_gid = getgid() };
	if (privileges_many())
		return find_among_many(name, user, env);
	if (!parse_ids(name, user) && !find_listed(name, user, env))
		return -1;
	user->other = user->uid != user->outer_uid;
	return 0;
}

int user_unshare(const struct user *user)
{
	return user->other && !privileges_many() ? unshare(CLONE_NEWUSER) : 0;
}

static int write_map(const char *path, unsigned inner, unsigned outer)
{
	char line[32];

	(void)snprintf(line, sizeof(line), "%u %u 1", inner, outer);
	return write_existing(AT_FDCWD, path, line);
}

/* gVisor has no setgroups file, and asks for none. */
int user_write_maps(const struct user *user)
{
	if (prctl(PR_SET_DUMPABLE, 1) < 0 ||
	    (!guest_is_running() && write_existing(AT_FDCWD, "/proc/self/setgroups", "deny") < 0) ||
	    write_map("/proc/self/uid_map", user->uid, user->outer_uid) < 0)
		return -1;
	return write_map("/proc/self/gid_map", user->gid, user->outer_gid);
}

static int renumber(const struct user *user)
{
	if (user_write_maps(user) < 0)
		return -1;
	for (int cap = 0; prctl(PR_CAPBSET_DROP, cap) == 0; cap++)
		continue;
	/* EINVAL is the end of the kernel's list. */
	return errno == EINVAL ? privileges_keep(0) : -1;
}

/* So that the job can open /dev/stdout. A named pipe is a file of the host's, and is left alone. */
static void take_streams(uid_t uid)
{
	struct statfs fs;

	for (int fd = 0; fd <= STDERR_FILENO; fd++)
		if (fstatfs(fd, &fs) == 0 &&
		    (fs.f_type == PIPEFS_MAGIC || fs.f_type == DEVPTS_SUPER_MAGIC))
			(void)!fchown(fd, uid, (gid_t)-1);
}

static int become(const struct user *user)
{
	take_streams(user->uid);
	if (setgroups(user->n_groups, user->groups) < 0 ||
	    setresgid(user->gid, user->gid, user->gid) < 0)
		return -1;
	return setresuid(user->uid, user->uid, user->uid);
}

int user_switch(const struct user *user)
{
	if (!privileges_many())
		return user->other ? renumber(user) : 0;
	if (user->other && become(user) < 0)
		return -1;
	return privileges_keep(geteuid() == 0 ? CAPS_USERS : 0);
}
