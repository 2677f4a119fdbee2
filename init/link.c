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
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/alloc.h"
#include "base/io.h"
#include "base/procfs.h"
#include "init/privileges.h"
#include "protocol/init.h"

#define ARGUMENTS_MAX (1 << 20)
#define LEFT_TO_KERNEL 1

struct task {
	struct notification notification;
	char from[NOTIFICATION_PATH_MAX], to[NOTIFICATION_PATH_MAX];
	bool follow;
};

struct renewal {
	int from_dir, to_dir;
	const char *name;
	char temp_name[COPY_UP_NAME_MAX]; /* of our link */
	struct stat file;
};

static bool is_same(const struct stat *a, const struct stat *b)
{
	return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

static bool link_spare(const struct renewal *r, int dir)
{
	return syscall(SYS_linkat, r->from_dir, r->name, dir, r->temp_name, 0, CALL_UNFILTERED) ==
	       0;
}

/* The kernel renames nothing over a link to the same file, so the old name goes first. */
static int replace_name(void *arg)
{
	const struct renewal *r = arg;
	struct stat now, folder;

	if (fstatat(r->from_dir, r->name, &now, AT_SYMLINK_NOFOLLOW) < 0 ||
	    !is_same(&now, &r->file) || fstat(r->from_dir, &folder) < 0 ||
	    !link_spare(r, r->from_dir))
		return 0;
	if (unlinkat(r->from_dir, r->name, 0) == 0)
		(void)rename_unfiltered(r->from_dir, r->temp_name, r->from_dir, r->name,
					RENAME_NOREPLACE);
	else
		(void)unlinkat(r->from_dir, r->temp_name, 0);
	(void)utimensat(r->from_dir, ".", (struct timespec[]){ folder.st_atim, folder.st_mtim }, 0);
	return 0;
}

/* It tries in the folder whose time is about to change anyway. */
static bool link_would_differ(const struct renewal *r)
{
	struct stat ours;
	bool differs;

	if ((r->file.st_nlink > 1 && copy_up_is_done(r->from_dir, r->name)) ||
	    !link_spare(r, r->to_dir))
		return false;
	differs = fstatat(r->to_dir, r->temp_name, &ours, AT_SYMLINK_NOFOLLOW) == 0 &&
		  !is_same(&r->file, &ours);
	(void)unlinkat(r->to_dir, r->temp_name, 0);
	return differs;
}

/*
 * A file of the lower layer is not tried first. That would leave a mark on the new folder, which
 * the kernel removes at its next listing, and tar would then report that it changed.
 */
static void renew(struct renewal *r, pid_t caller)
{
	if (copy_up_is_done(r->from_dir, r->name) && !link_would_differ(r))
		return;
	copy_up_file(r->from_dir, r->name, &r->file);
	/* A file that had other links has a new number by now, and needs no more. */
	if (r->file.st_nlink == 1)
		(void)hold_others(caller, replace_name, r);
}

/* gVisor links on behalf of every program, so there only the file can tell. */
static bool is_git(pid_t pid, const struct renewal *r)
{
	AUTO_FREE char *path = NULL, *name = NULL;

	if (getenv(INIT_GVISOR_VARIABLE)) {
		path = notification_path_of(r->from_dir, r->name);
		return strstr(path, ".git/objects/");
	}
	path = xasprintf("/proc/%d/comm", pid);
	name = procfs_read(AT_FDCWD, path);
	return name && strcmp(name, "git\n") == 0;
}

/* We act for git only this far, since it may be under Landlock rules that init is not. */
static bool clones_object(const struct task *task)
{
	const char *from = strstr(task->from, "/objects/"), *to = strstr(task->to, "/objects/");

	return from && to && !strstr(to, "/..") &&
	       strcmp(strrchr(from, '/'), strrchr(to, '/')) == 0;
}

static bool has_local_flag(pid_t git)
{
	AUTO_FREE char *path = xasprintf("/proc/%d/cmdline", git);
	AUTO_BUF struct buf words = { 0 };

	if (read_file(AT_FDCWD, path, ARGUMENTS_MAX, &words) < 0)
		return false;
	for (const char *w = buf_str(&words), *end = w + words.len; w < end; w += strlen(w) + 1)
		if (strcmp(w, "--local") == 0 || (w[0] == '-' && w[1] != '-' && strchr(w, 'l')))
			return true;
	return false;
}

static bool fill_copy(int from, int to, const struct stat *st)
{
	ssize_t len;

	while ((len = sendfile(to, from, NULL, INT_MAX)) > 0)
		continue;
	return len == 0 && fchown(to, st->st_uid, st->st_gid) == 0 &&
	       fchmod(to, st->st_mode & ACCESSPERMS) == 0 &&
	       futimens(to, (struct timespec[]){ st->st_atim, st->st_mtim }) == 0;
}

/* The file takes its number to the new name, and a copy takes its place in the same step. */
static int move_and_leave_copy(const struct renewal *r, const char *target)
{
	AUTO_CLOSE int from = openat(r->from_dir, r->name, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
	AUTO_CLOSE int to =
		openat(r->to_dir, target, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

	if (to < 0)
		return -errno;
	if (fill_copy(from, to, &r->file) &&
	    rename_unfiltered(r->from_dir, r->name, r->to_dir, target, RENAME_EXCHANGE) == 0)
		return 0;
	(void)unlinkat(r->to_dir, target, 0);
	return -EXDEV;
}

/*
 * A clone gives up if a new link has another number than the file had. If linking fails it copies,
 * except under --local. Objects never change, so a copy is as good there too.
 */
static int link_for_git(const struct renewal *r, struct task *task, pid_t git)
{
	if (!link_would_differ(r))
		return LEFT_TO_KERNEL;
	if (S_ISREG(r->file.st_mode) && clones_object(task) && has_local_flag(git))
		return move_and_leave_copy(r, basename(task->to));
	return -EXDEV;
}

/* False where the kernel is sure to refuse. */
static bool find_file(struct renewal *r, char *path)
{
	struct stat from, to;

	r->name = basename(path);
	return fstat(r->from_dir, &from) == 0 && fstat(r->to_dir, &to) == 0 &&
	       from.st_dev == to.st_dev &&
	       fstatat(r->from_dir, r->name, &r->file, AT_SYMLINK_NOFOLLOW) == 0 &&
	       !S_ISDIR(r->file.st_mode);
}

/* Returns the call's result, or LEFT_TO_KERNEL. */
static int prepare(struct task *task, pid_t caller)
{
	AUTO_FREE char *from = task->follow ? realpath(task->from, NULL) : xstrdup(task->from);
	AUTO_CLOSE int from_dir = from ? notification_open_parent(from) : -1;
	AUTO_CLOSE int to_dir = notification_open_parent(task->to);
	struct renewal r = { .from_dir = from_dir, .to_dir = to_dir };
	int result = LEFT_TO_KERNEL;

	if (from_dir < 0 || to_dir < 0 || !find_file(&r, from) ||
	    !notification_is_valid(&task->notification) || !copy_up_begin(to_dir, r.temp_name))
		return result;
	if (is_git(caller, &r))
		result = link_for_git(&r, task, caller);
	else
		renew(&r, caller);
	copy_up_end();
	return result;
}

static void *prepare_and_answer(void *arg)
{
	AUTO_FREE struct task *task = arg;
	const pid_t caller = (pid_t)task->notification.notice.pid;
	const int result = privileges_act_as(caller) == 0 ? prepare(task, caller) : LEFT_TO_KERNEL;

	if (result == LEFT_TO_KERNEL)
		notification_continue(&task->notification);
	else
		notification_return(&task->notification, result);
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
