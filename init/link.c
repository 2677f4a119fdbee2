/*
 * A file that an overlay has copied up keeps the inode number of the lower layer, while a new link
 * to it gets that of the upper one. `cp` then takes the two names for two files, and empties both.
 * So before a link is made, the old name is replaced with a link of our own.
 */
#include "init/intercept.h"

#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/alloc.h"
#include "base/procfs.h"
#include "init/privileges.h"

struct task {
	struct notification notification;
	char from[NOTIFICATION_PATH_MAX], to[NOTIFICATION_PATH_MAX];
	bool follow;
};

struct renewal {
	int from_dir, to_dir;
	const char *name;
	char temp_name[COPY_UP_NAME_MAX]; /* in `to_dir`: our link */
	struct stat file;
};

static bool is_same(const struct stat *a, const struct stat *b)
{
	return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

/* The kernel renames nothing over a link to the same file. Returns 1 once the old name is gone. */
static int replace_name(void *arg)
{
	const struct renewal *r = arg;
	struct stat now, folder;

	if (fstatat(r->from_dir, r->name, &now, AT_SYMLINK_NOFOLLOW) < 0 ||
	    !is_same(&now, &r->file) || fstat(r->from_dir, &folder) < 0 ||
	    unlinkat(r->from_dir, r->name, 0) < 0)
		return 0;
	(void)rename_unfiltered(r->to_dir, r->temp_name, r->from_dir, r->name, RENAME_NOREPLACE);
	(void)utimensat(r->from_dir, ".", (struct timespec[]){ folder.st_atim, folder.st_mtim }, 0);
	return 1;
}

/* Returns whether the file's inode number has changed. */
static bool renew(struct renewal *r, pid_t caller)
{
	struct stat before, ours;

	if (fstatat(r->from_dir, r->name, &before, AT_SYMLINK_NOFOLLOW) < 0 ||
	    (before.st_nlink > 1 && copy_up_is_done(r->from_dir, r->name)) ||
	    syscall(SYS_linkat, r->from_dir, r->name, r->to_dir, r->temp_name, 0, CALL_UNFILTERED) <
		    0)
		return false;
	if (fstatat(r->to_dir, r->temp_name, &ours, AT_SYMLINK_NOFOLLOW) < 0)
		return false;
	if (fstatat(r->from_dir, r->name, &r->file, AT_SYMLINK_NOFOLLOW) < 0 ||
	    is_same(&r->file, &ours) || !hold_others(caller, replace_name, r))
		(void)unlinkat(r->to_dir, r->temp_name, 0);
	return !is_same(&before, &ours);
}

/* git gives up if a new link has another number than the file had, but copies if linking fails. */
static bool is_git(pid_t pid)
{
	AUTO_FREE char *path = xasprintf("/proc/%d/comm", pid), *name = procfs_read(AT_FDCWD, path);

	return name && strcmp(name, "git\n") == 0;
}

static bool prepare(struct task *task, pid_t caller)
{
	AUTO_FREE char *from = task->follow ? realpath(task->from, NULL) : xstrdup(task->from);
	AUTO_CLOSE int from_dir = from ? notification_open_parent(from) : -1;
	AUTO_CLOSE int to_dir = notification_open_parent(task->to);
	struct renewal r = { .from_dir = from_dir, .to_dir = to_dir };
	bool changed;

	if (from_dir < 0 || to_dir < 0 || !notification_is_valid(&task->notification) ||
	    !copy_up_begin(to_dir, r.temp_name))
		return false;
	r.name = basename(from);
	changed = renew(&r, caller);
	copy_up_end();
	return changed;
}

static void *prepare_and_answer(void *arg)
{
	AUTO_FREE struct task *task = arg;
	const pid_t caller = (pid_t)task->notification.notice.pid;

	if (privileges_act_as(caller) == 0 && prepare(task, caller) && is_git(caller))
		notification_return(&task->notification, -EXDEV);
	else
		notification_continue(&task->notification);
	return NULL;
}

void link_handle(const struct notification *notification, int from_dir, uint64_t from, int to_dir,
		 uint64_t to, unsigned int flags)
{
	static struct task task;

	task.notification = *notification;
	task.follow = flags & (AT_SYMLINK_FOLLOW | AT_EMPTY_PATH);
	if (notification_path(notification, from_dir, from, task.from) < 0 ||
	    notification_path(notification, to_dir, to, task.to) < 0 ||
	    !notification_start_thread(prepare_and_answer, &task, sizeof(task)))
		notification_continue(notification);
}
