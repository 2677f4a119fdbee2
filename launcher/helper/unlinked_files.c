/*
 * /proc/PID/fd of a process that is not dumpable belongs to root. The owner of its user namespace
 * may still trace it, and so can list fdinfo and copy each descriptor with pidfd_getfd().
 *
 * The kernel refuses even that for a program that the caller may execute but not read, under Yama's
 * ptrace_scope 3, and before Linux 6.9 for an undumpable thread with descriptors of its own.
 */
#include "launcher/helper/unlinked_files.h"

#include <fcntl.h>
#include <linux/kcmp.h>
#include <search.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "base/alloc.h"
#include "base/procfs.h"
#include "launcher/helper/process_tree.h"

#define PIDFD_OF_THREAD O_EXCL /* PIDFD_THREAD, from Linux 6.9 */

struct walk {
	struct unlinked_files *search;
	pid_t init;
	pid_t pid, tid; /* the last task whose descriptors were listed */
	int pidfd;	/* of `tid`, opened when first needed */
	bool refused;
	void *seen; /* a search tree of struct file_id */
};

struct file_id {
	dev_t device;
	ino_t inode;
};

static int compare_ids(const void *left, const void *right)
{
	const struct file_id *a = left, *b = right;

	if (a->device != b->device)
		return a->device < b->device ? -1 : 1;
	return (a->inode > b->inode) - (a->inode < b->inode);
}

static bool is_unlinked(const struct stat *st)
{
	return S_ISREG(st->st_mode) && st->st_nlink == 0;
}

static void report(struct walk *w, int fd)
{
	struct file_id *id;
	struct stat st;

	if (fstat(fd, &st) < 0 || !is_unlinked(&st))
		return;
	id = xmalloc(sizeof(*id));
	*id = (struct file_id){ st.st_dev, st.st_ino };
	if (*(struct file_id **)allocated(tsearch(id, &w->seen, compare_ids)) == id)
		w->search->visit(fd, &st, w->pid, w->search->arg);
	else
		free(id);
}

/* Should ours be the last copy of a socket, close() must not wait for its peer. */
static void forbid_lingering(int fd)
{
	struct linger linger;

	if (getsockopt(fd, SOL_SOCKET, SO_LINGER, &linger, &(socklen_t){ sizeof(linger) }) == 0 &&
	    linger.l_onoff && linger.l_linger)
		(void)setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){ 0 }, sizeof(linger));
}

static void examine_copy(struct walk *w, const char *number)
{
	AUTO_CLOSE int fd = -1;

	if (w->pidfd < 0)
		w->pidfd = (int)syscall(SYS_pidfd_open, w->tid,
					w->tid == w->pid ? 0 : PIDFD_OF_THREAD);
	if (w->pidfd >= 0)
		fd = (int)syscall(SYS_pidfd_getfd, w->pidfd, strtol(number, NULL, 10), 0);
	if (fd < 0) {
		w->refused |= errno != EBADF && errno != ESRCH;
		return;
	}
	report(w, fd);
	forbid_lingering(fd);
}

static void examine_link(struct walk *w, int links, const char *number)
{
	AUTO_CLOSE int fd = -1;
	struct stat st;

	if (fstatat(links, number, &st, 0) == 0) {
		if (!is_unlinked(&st))
			return;
		fd = openat(links, number, O_PATH | O_CLOEXEC);
	}
	if (fd >= 0)
		report(w, fd);
	else if (errno == EACCES) /* it has just stopped being dumpable */
		examine_copy(w, number);
}

static void examine_task(struct walk *w)
{
	AUTO_FREE char *links = xasprintf("/proc/%d/task/%d/fd", w->pid, w->tid);
	AUTO_FREE char *details = xasprintf("%sinfo", links);
	DIR *list = procfs_list_open(AT_FDCWD, links);
	bool hidden = !list && errno == EACCES;

	if (hidden) {
		list = procfs_list_open(AT_FDCWD, details);
		w->refused = !list && errno == EACCES;
	}
	for (const char *number; list && (number = procfs_list_next(list));)
		if (hidden)
			examine_copy(w, number);
		else
			examine_link(w, dirfd(list), number);
}

/* One that is exiting has given up its memory first, and may refuse us for that reason alone. */
static bool is_alive(pid_t pid, pid_t tid)
{
	AUTO_FREE char *statm = process_tree_read(pid, tid, "statm");

	return statm && statm[0] != '0';
}

static void visit_task(pid_t pid, pid_t tid, void *arg)
{
	struct walk *w = arg;

	if (pid == w->init ||
	    (pid == w->pid && syscall(SYS_kcmp, w->tid, tid, KCMP_FILES, 0, 0) == 0))
		return;
	w->pid = pid;
	w->tid = tid;
	w->refused = false;
	examine_task(w);
	close_fd(&w->pidfd);
	w->search->incomplete |= w->refused && is_alive(pid, tid);
}

void unlinked_files_find(pid_t init, struct unlinked_files *search)
{
	struct walk w = { .search = search, .init = init, .pidfd = -1 };

	process_tree_walk(init, visit_task, &w);
	tdestroy(w.seen, free);
}
