#include "init/intercept.h"

#include <fcntl.h>
#include <libgen.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/uio.h>

#include "base/alloc.h"
#include "base/path.h"
#include "base/text.h"

#define SHORT_PATH 256

/* A read that runs into an unmapped page stops there. Most paths end long before. */
static int read_string(pid_t pid, uint64_t address, char out[static PATH_MAX])
{
	for (size_t size = SHORT_PATH;; size = PATH_MAX) {
		/* NOLINTNEXTLINE(performance-no-int-to-ptr): an address in another process */
		const struct iovec ours = { out, size }, theirs = { (void *)address, size };
		ssize_t len = process_vm_readv(pid, &ours, 1, &theirs, 1, 0);

		if (len < 0)
			return -errno;
		if (memchr(out, '\0', (size_t)len))
			return 0;
		if (size == PATH_MAX)
			return -ENAMETOOLONG;
	}
}

bool notification_receive(int listener, struct notification *out)
{
	*out = (struct notification){ .listener = listener };
	return ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &out->notice) == 0;
}

bool notification_is_valid(const struct notification *notification)
{
	return ioctl(notification->listener, SECCOMP_IOCTL_NOTIF_ID_VALID,
		     &notification->notice.id) == 0;
}

int notification_path(const struct notification *notification, int dir, uint64_t address,
		      char out[static NOTIFICATION_PATH_MAX])
{
	unsigned int pid = notification->notice.pid;
	char path[PATH_MAX];
	const char *own, *slash;
	int r = 0;

	path[0] = '\0';
	if (address && (r = read_string((pid_t)pid, address, path)) < 0)
		return r;
	own = text_after(path, "/proc/self/") ?: text_after(path, "/proc/thread-self/");
	slash = *path ? "/" : "";
	if (own)
		(void)snprintf(out, NOTIFICATION_PATH_MAX, "/proc/%u/%s", pid, own);
	else if (path[0] == '/')
		(void)snprintf(out, NOTIFICATION_PATH_MAX, "/proc/%u/root%s", pid, path);
	else if (dir != AT_FDCWD)
		(void)snprintf(out, NOTIFICATION_PATH_MAX, "/proc/%u/fd/%d%s%s", pid, dir, slash,
			       path);
	else if (*path)
		(void)snprintf(out, NOTIFICATION_PATH_MAX, "/proc/%u/cwd/%s", pid, path);
	else
		return -ENOENT;
	return 0;
}

int notification_open_parent(const char *path)
{
	AUTO_FREE char *copy = xstrdup(path);

	return open(dirname(copy), O_PATH | O_DIRECTORY | O_CLOEXEC);
}

char *notification_path_of(int parent, const char *name)
{
	AUTO_FREE char *link = xasprintf("/proc/self/fd/%d", parent);
	char folder[PATH_MAX] = "";

	(void)!readlink(link, folder, sizeof(folder) - 1);
	return path_join(folder, name);
}

bool notification_start_thread(void *(*work)(void *task), const void *task, size_t size)
{
	void *copy = memcpy(xmalloc(size), task, size);
	pthread_t thread;

	if (pthread_create(&thread, NULL, work, copy) != 0) {
		free(copy);
		return false;
	}
	pthread_detach(thread);
	return true;
}

void notification_replace_fd(const struct notification *notification, int theirs, int fd,
			     int close_on_exec)
{
	struct seccomp_notif_addfd order = { .id = notification->notice.id,
					     .flags = SECCOMP_ADDFD_FLAG_SETFD,
					     .srcfd = (uint32_t)fd,
					     .newfd = (uint32_t)theirs,
					     .newfd_flags = close_on_exec ? O_CLOEXEC : 0 };

	(void)ioctl(notification->listener, SECCOMP_IOCTL_NOTIF_ADDFD, &order);
}

/* It fails only if the caller has gone. */
static void answer(const struct notification *notification, int error, uint32_t flags)
{
	struct seccomp_notif_resp response = { .id = notification->notice.id,
					       .error = error,
					       .flags = flags };

	(void)ioctl(notification->listener, SECCOMP_IOCTL_NOTIF_SEND, &response);
}

void notification_continue(const struct notification *notification)
{
	answer(notification, 0, SECCOMP_USER_NOTIF_FLAG_CONTINUE);
}

void notification_return(const struct notification *notification, int result)
{
	answer(notification, result, 0);
}
