/* Calls that name another user or another process. */
#include "init/intercept.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/uio.h>

#include "base/alloc.h"
#include "base/procfs.h"
#include "init/privileges.h"
#include "init/process.h"

/* Ids mean something else in a namespace that the caller has made. -1 if that cannot be told. */
static int shares_namespace(const struct notification *notification, const char *kind)
{
	AUTO_FREE char *theirs = xasprintf("/proc/%u/ns/%s", notification->notice.pid, kind);
	AUTO_FREE char *ours = xasprintf("/proc/self/ns/%s", kind);
	struct stat a, b;

	return stat(theirs, &a) < 0 || stat(ours, &b) < 0 ? -1 : a.st_ino == b.st_ino;
}

static uint64_t count_filters(pid_t tid)
{
	AUTO_FREE char *path = xasprintf("/proc/%d/status", tid);
	AUTO_FREE char *status = procfs_read(AT_FDCWD, path);

	return procfs_number(status, "Seccomp_filters:");
}

/* A job has init's filters and its profile, and one more if it has a marker. */
bool identity_has_own_filter(pid_t tid)
{
	return count_filters(tid) != count_filters(getpid()) + 1 + job_marker_is_set(tid);
}

void identity_refuse(const struct notification *notification)
{
	if (shares_namespace(notification, "user") == 1)
		notification_return(notification, -EPERM);
	else
		notification_continue(notification);
}

void identity_refuse_owner(const struct notification *notification, int dir, uint64_t address,
			   int flags)
{
	char path[NOTIFICATION_PATH_MAX];
	struct stat st;

	if (notification_path(notification, dir, address, path) == 0 &&
	    fstatat(AT_FDCWD, path, &st, flags & AT_SYMLINK_NOFOLLOW) == 0)
		identity_refuse(notification);
	else
		notification_continue(notification); /* the kernel finds the same fault */
}

static int set_limit(const struct notification *notification)
{
	const pid_t caller = (pid_t)notification->notice.pid;
	const __u64 *a = notification->notice.data.args;
	struct rlimit64 wanted, old;
	/* NOLINTBEGIN(performance-no-int-to-ptr): addresses in another process */
	const struct iovec from = { (void *)a[2], sizeof(wanted) },
			   to = { (void *)a[3], sizeof(old) };
	/* NOLINTEND(performance-no-int-to-ptr) */

	if (process_vm_readv(caller, &(struct iovec){ &wanted, sizeof(wanted) }, 1, &from, 1, 0) !=
		    sizeof(wanted) ||
	    !notification_is_valid(notification))
		return errno == EPERM ? -EPERM : -EFAULT;
	if (prlimit64((pid_t)a[0], (int)a[1], &wanted, &old) < 0)
		return -errno;
	if (a[3] && process_vm_writev(caller, &(struct iovec){ &old, sizeof(old) }, 1, &to, 1, 0) !=
			    sizeof(old))
		return -EFAULT;
	return 0;
}

static void *set_limit_and_answer(void *arg)
{
	AUTO_FREE struct notification *notification = arg;

	notification_return(notification, set_limit(notification));
	return NULL;
}

static bool is_init(pid_t tid)
{
	return tgkill(getpid(), tid, 0) == 0;
}

/* The id of any of init's threads would set the limits of all of it. */
static int judge(pid_t target, int resource)
{
	if (target < 0 || (kill(target, 0) < 0 && errno == ESRCH))
		return -ESRCH;
	return is_init(target) || resource == job_marker_resource() ? -EPERM : 0;
}

/*
 * A thread of init makes the call, and is judged in turn. If the caller did, it could stall until
 * the id had passed to a new thread. Among many users the kernel must check the caller's rights.
 */
void identity_set_limit(const struct notification *notification)
{
	const pid_t caller = (pid_t)notification->notice.pid;
	const pid_t target = (pid_t)notification->notice.data.args[0];
	const bool harmless = !is_init(caller) && (tgkill(target, caller, 0) == 0 ||
						   shares_namespace(notification, "pid") == 0);
	const int r = harmless ? 0 : judge(target, (int)notification->notice.data.args[1]);

	if (r < 0)
		notification_return(notification, r);
	else if (harmless || is_init(caller) || privileges_many())
		notification_continue(notification);
	else if (!notification_start_thread(set_limit_and_answer, notification,
					    sizeof(*notification)))
		notification_return(notification, -ENOMEM);
}
