#include "init/intercept.h"

#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "init/privileges.h"

struct task {
	struct notification notification;
	char from[NOTIFICATION_PATH_MAX], to[NOTIFICATION_PATH_MAX];
	bool exchange;
};

/* Returns whether the caller has had its answer. */
static bool copy_up(const struct notification *notification, int parent, char *path)
{
	const char *name = basename(path);
	AUTO_FREE char *top = NULL;

	if (strcmp(name, ".") != 0 && strcmp(name, "..") != 0)
		top = copy_up_tree(parent, name, (pid_t)notification->notice.pid);
	return top && reopen_in_caller(notification, top);
}

static void *copy_up_and_continue(void *arg)
{
	AUTO_FREE struct task *task = arg;
	AUTO_CLOSE int from = -1, to = -1;
	struct stat a, b;

	if (privileges_act_as((pid_t)task->notification.notice.pid) == 0) {
		from = notification_open_parent(task->from);
		to = notification_open_parent(task->to);
	}
	/* From one mount to another, the answer is EXDEV whatever is done here. */
	if (from >= 0 && to >= 0 && fstat(from, &a) == 0 && fstat(to, &b) == 0 &&
	    a.st_dev == b.st_dev && notification_is_valid(&task->notification) &&
	    (copy_up(&task->notification, from, task->from) ||
	     (task->exchange && copy_up(&task->notification, to, task->to))))
		return NULL;
	notification_continue(&task->notification);
	return NULL;
}

void rename_handle(const struct notification *notification, int from_dir, uint64_t from, int to_dir,
		   uint64_t to, unsigned int flags)
{
	static struct task task;
	bool needed;

	task.notification = *notification;
	task.exchange = flags & RENAME_EXCHANGE;
	needed = notification_path(notification, from_dir, from, task.from) == 0 &&
		 (task.exchange || copy_up_may_be_needed(AT_FDCWD, task.from)) &&
		 notification_path(notification, to_dir, to, task.to) == 0;
	if (!needed || !notification_start_thread(copy_up_and_continue, &task, sizeof(task)))
		notification_continue(notification);
}
