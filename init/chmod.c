/* Init makes the change itself, since the caller could swap the file once it had been examined. */
#include "init/intercept.h"

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "base/alloc.h"
#include "init/privileges.h"

struct task {
	struct notification notification;
	char path[NOTIFICATION_PATH_MAX];
	int file; /* or -1, while only its path is known */
	int open_flags;
	mode_t mode;
};

/* With many users, the sandbox's private mounts honour these bits, and the host's are nosuid. */
static bool may_keep_bits(int fd)
{
	struct statvfs fs;
	struct stat st;

	return privileges_many() && fstat(fd, &st) == 0 && fstatvfs(fd, &fs) == 0 &&
	       (S_ISDIR(st.st_mode) || !(fs.f_flag & ST_NOSUID));
}

static int change_mode(struct task *task)
{
	char name[32];

	if (privileges_act_as((pid_t)task->notification.notice.pid) < 0 ||
	    (task->file < 0 && (task->file = open(task->path, task->open_flags)) < 0))
		return -errno;
	if (!notification_is_valid(&task->notification))
		return -ESRCH;
	if (!may_keep_bits(task->file))
		task->mode &= ~(mode_t)(S_ISUID | S_ISGID);
	(void)snprintf(name, sizeof(name), "/proc/self/fd/%d", task->file);
	return chmod(name, task->mode) < 0 ? -errno : 0;
}

static void finish(struct task *task, int result)
{
	notification_return(&task->notification, result);
	close_fd(&task->file);
	free(task);
}

static void *work(void *task)
{
	finish(task, change_mode(task));
	return NULL;
}

void chmod_handle(const struct notification *notification, int dir, uint64_t path, uint64_t mode,
		  uint64_t flags)
{
	struct task *task;
	pthread_t thread;
	int r;

	/* The filter reports the call that one of our own threads makes in change_mode() too. */
	if (tgkill(getpid(), (pid_t)notification->notice.pid, 0) == 0) {
		notification_continue(notification);
		return;
	}
	task = xmalloc(sizeof(*task));
	*task = (struct task){
		.notification = *notification,
		.file = -1,
		.open_flags = O_PATH | O_CLOEXEC | (flags & AT_SYMLINK_NOFOLLOW ? O_NOFOLLOW : 0),
		.mode = (mode_t)mode & ALLPERMS,
	};
	r = notification_path(notification, dir, path, task->path);
	/* The caller has this file open already, though its /proc/PID/fd may be closed to it. */
	if (r == 0 && !path && (task->file = open(task->path, task->open_flags)) < 0)
		r = -errno;
	if (r < 0 || !privileges_many())
		finish(task, r ?: change_mode(task));
	else if (pthread_create(&thread, NULL, work, task) == 0) /* to take the caller's rights */
		pthread_detach(thread);
	else
		finish(task, -EAGAIN);
}
