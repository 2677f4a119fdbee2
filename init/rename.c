#include "init/intercept.h"

#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/io.h"
#include "base/path.h"
#include "base/text.h"
#include "base/tree.h"
#include "init/privileges.h"

#define FDINFO_MAX (1U << 20)
#define DELETED " (deleted)"

struct task {
	struct notification notification;
	char from[NOTIFICATION_PATH_MAX], to[NOTIFICATION_PATH_MAX];
	bool exchange;
};

static bool read_link(int dir, const char *name, char out[static PATH_MAX])
{
	ssize_t len = readlinkat(dir, name, out, PATH_MAX - 1);

	out[MAX(len, 0)] = '\0';
	return len > 0;
}

/* `path` is where the descriptor `number` led before its folder was replaced. */
static void reopen(const struct notification *notification, const char *number, const char *path)
{
	AUTO_FREE char *info_path =
		xasprintf("/proc/%u/fdinfo/%s", notification->notice.pid, number);
	AUTO_FREE char *place = xasprintf("/proc/%u/root%s", notification->notice.pid, path);
	AUTO_BUF struct buf info = { 0 };
	AUTO_CLOSE int fd = -1;
	const char *line;
	int flags;

	if (read_file(AT_FDCWD, info_path, FDINFO_MAX, &info) < 0 ||
	    !(line = strstr(buf_str(&info), "flags:")))
		return;
	flags = (int)strtol(line + strlen("flags:"), NULL, 8);
	fd = open(place, (flags & O_NONBLOCK) | O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	if (fd >= 0)
		notification_replace_fd(notification, (int)strtol(number, NULL, 10), fd,
					flags & O_CLOEXEC);
}

/* Points the caller's descriptors of the folders that were replaced at the new folders. */
static void refresh_descriptors(const struct notification *notification, int parent,
				const char *name)
{
	AUTO_FREE char *list = xasprintf("/proc/%u/fd", notification->notice.pid);
	AUTO_FREE char *own = xasprintf("/proc/self/fd/%d", parent), *top = NULL;
	AUTO_CLOSE int fds = open(list, O_PATH | O_DIRECTORY | O_CLOEXEC);
	AUTO_STRV struct strv numbers = { 0 };
	char path[PATH_MAX];

	if (fds < 0 || tree_list(fds, &numbers) < 0 || !read_link(AT_FDCWD, own, path))
		return;
	top = path_join(path, name);
	for (size_t i = 0; i < numbers.n; i++) {
		struct stat st;

		if (!read_link(fds, numbers.v[i], path) || !text_ends_with(path, DELETED))
			continue;
		path[strlen(path) - strlen(DELETED)] = '\0';
		if (path_below(path, top) && fstatat(fds, numbers.v[i], &st, 0) == 0 &&
		    S_ISDIR(st.st_mode))
			reopen(notification, numbers.v[i], path);
	}
}

static void copy_up(const struct notification *notification, int parent, char *path)
{
	const char *name = basename(path);

	if (strcmp(name, ".") != 0 && strcmp(name, "..") != 0 &&
	    copy_up_tree(parent, name, (pid_t)notification->notice.pid))
		refresh_descriptors(notification, parent, name);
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
	    a.st_dev == b.st_dev && notification_is_valid(&task->notification)) {
		copy_up(&task->notification, from, task->from);
		if (task->exchange)
			copy_up(&task->notification, to, task->to);
	}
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
