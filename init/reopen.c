/*
 * A folder that has been copied up is a new one under the old name. Whoever had the old one open,
 * or worked in it, is moved to the new one before the rename, and so follows it as on any
 * filesystem.
 */
#include <fcntl.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/alloc.h"
#include "base/path.h"
#include "base/procfs.h"
#include "base/text.h"
#include "init/inject.h"
#include "init/intercept.h"

#define DELETED " (deleted)"
#define ERESTARTNOINTR 513 /* the kernel's own: the call starts again, whatever signal comes */
#define OPEN_FOLDER (O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)

/* A descriptor, or AT_FDCWD, that leads to a folder which has been replaced. */
struct stale {
	int fd, flags;
	bool listed; /* some of its entries have been read */
	char path[PATH_MAX];
};

struct stale_list {
	struct stale *v;
	size_t n;
};

/* Reads where a thread's descriptor leads. False unless that is a folder, and starts with `top`. */
static bool read_folder_link(pid_t tid, int fd, const char *top, char out[static PATH_MAX])
{
	AUTO_FREE char *link = fd == AT_FDCWD ? xasprintf("/proc/%d/cwd", tid) :
						xasprintf("/proc/%d/fd/%d", tid, fd);
	const ssize_t len = readlink(link, out, PATH_MAX - 1);
	struct stat st;

	out[MAX(len, 0)] = '\0';
	return text_after(out, top) && stat(link, &st) == 0 && S_ISDIR(st.st_mode);
}

static void add_if_stale(struct stale_list *list, pid_t tid, int fd, const char *top)
{
	AUTO_FREE char *info_path = NULL, *info = NULL;
	struct stale stale = { .fd = fd, .flags = O_PATH };

	if (!read_folder_link(tid, fd, top, stale.path) || !text_ends_with(stale.path, DELETED))
		return;
	stale.path[strlen(stale.path) - strlen(DELETED)] = '\0';
	if (!path_below(stale.path, top))
		return;
	if (fd != AT_FDCWD) {
		info_path = xasprintf("/proc/%d/fdinfo/%d", tid, fd);
		info = procfs_read(AT_FDCWD, info_path);
		stale.flags = (int)strtol(procfs_find(info, "flags:") ?: "", NULL, 8);
		stale.listed = procfs_number(info, "pos:") != 0;
	}
	ARRAY_PUSH(list->v, list->n, stale);
}

static struct stale_list find_stale(pid_t tid, const char *top)
{
	AUTO_FREE char *path = xasprintf("/proc/%d/fd", tid);
	DIR *fds = procfs_list_open(AT_FDCWD, path);
	struct stale_list list = { 0 };

	add_if_stale(&list, tid, AT_FDCWD, top);
	for (const char *number; (number = procfs_list_next(fds));)
		add_if_stale(&list, tid, (int)strtol(number, NULL, 10), top);
	return list;
}

/* A listing cannot go on where it was, so it ends. The path may mean another folder in a chroot. */
static void reopen(const struct injection *in, const struct stale *stale)
{
	const long fd =
		inject_open(in, stale->path, OPEN_FOLDER | (stale->flags & (O_PATH | O_NONBLOCK)));
	char path[PATH_MAX];

	if (fd < 0)
		return;
	if (stale->listed)
		inject_call(in, SYS_lseek, fd, 0, SEEK_END);
	if (read_folder_link(in->tid, (int)fd, stale->path, path) &&
	    strcmp(path, stale->path) == 0) {
		if (stale->fd == AT_FDCWD)
			inject_call(in, SYS_fchdir, fd, 0, 0);
		else
			inject_call(in, SYS_dup3, fd, stale->fd, stale->flags & O_CLOEXEC);
	}
	inject_call(in, SYS_close, fd, 0, 0);
}

static bool reopen_through(pid_t tid, const struct stale_list *list)
{
	struct injection injection;

	if (!inject_begin(&injection, tid))
		return false;
	for (size_t i = 0; i < list->n; i++)
		reopen(&injection, &list->v[i]);
	inject_end(&injection);
	return true;
}

/* Any of its threads will do. */
static void reopen_in_process(pid_t pid, const char *top)
{
	AUTO_FREE char *path = xasprintf("/proc/%d/task", pid);
	struct stale_list list = find_stale(pid, top);
	DIR *tasks = list.n ? procfs_list_open(AT_FDCWD, path) : NULL;
	bool done = false;

	for (const char *tid; (tid = procfs_list_next(tasks));)
		done = done || reopen_through((pid_t)strtol(tid, NULL, 10), &list);
	free(list.v);
}

void reopen_in_held(const char *top)
{
	DIR *processes = procfs_list_open(AT_FDCWD, "/proc");

	for (const char *pid; (pid = procfs_list_next(processes));)
		if (strcmp(pid, "1") != 0)
			reopen_in_process((pid_t)strtol(pid, NULL, 10), top);
}

/* This way needs no ptrace, so it serves under a debugger too. */
static void replace_descriptor(const struct notification *notification, const struct stale *stale)
{
	AUTO_FREE char *path = xasprintf("/proc/%u/root%s", notification->notice.pid, stale->path);
	AUTO_CLOSE int fd = open(path, OPEN_FOLDER | (stale->flags & O_NONBLOCK));

	if (fd >= 0 && (!stale->listed || lseek(fd, 0, SEEK_END) >= 0))
		notification_replace_fd(notification, stale->fd, fd, stale->flags & O_CLOEXEC);
}

struct restart {
	const struct notification *notification;
	struct stale_list directory;
};

/* The caller cannot stop until it has an answer. */
static int restart_caller(void *arg)
{
	const struct restart *restart = arg;
	const pid_t caller = (pid_t)restart->notification->notice.pid;

	if (ptrace(PTRACE_SEIZE, caller, 0, 0) < 0 || ptrace(PTRACE_INTERRUPT, caller, 0, 0) < 0)
		return false;
	notification_return(restart->notification, -ERESTARTNOINTR);
	if (inject_wait(caller))
		(void)reopen_through(caller, &restart->directory);
	return true;
}

bool reopen_in_caller(const struct notification *notification, const char *top)
{
	const pid_t caller = (pid_t)notification->notice.pid;
	const struct stale_list list = find_stale(caller, top);
	struct restart restart = { .notification = notification };
	bool answered;

	for (size_t i = 0; i < list.n; i++) {
		if (list.v[i].fd == AT_FDCWD)
			restart.directory = (struct stale_list){ &list.v[i], 1 };
		else
			replace_descriptor(notification, &list.v[i]);
	}
	answered = restart.directory.n && hold_others(caller, restart_caller, &restart);
	free(list.v);
	return answered;
}
