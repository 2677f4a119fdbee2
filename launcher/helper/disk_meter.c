/*
 * Quotas on a filesystem take privilege, so the meter walks the run's layers and `write` folders.
 * It is outside the sandbox's pid namespace, so the agent cannot see it.
 */
#include <fcntl.h>
#include <linux/magic.h>
#include <poll.h>
#include <sched.h>
#include <sys/syscall.h>
#include <sys/vfs.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/path.h"
#include "base/procfs.h"
#include "base/text.h"
#include "base/tree.h"
#include "launcher/helper/helper.h"

#define REST_MIN_MS 20
#define REST_MAX_MS 1000
#define REST_RATIO 4 /* it rests this many times as long as it walks */
/* The next sample comes before a writer at this pace could have passed the limit. */
#define FASTEST_BYTES_PER_MS (2U << 20)
#define BLOCK_SIZE 512
#define ENTRY_MIN 256 /* an empty file still takes an inode */

struct unlinked {
	dev_t device;
	ino_t inode;
};

struct tally {
	struct timespec since;
	uint64_t bytes, limit;
	struct unlinked *seen;
	size_t n_seen;
	bool in_run; /* the walk is in RUN/files */
};

/* What was there before the agent, such as a copy of the workspace, counts once it changes. */
static void count(struct tally *t, const struct stat *st)
{
	uint64_t bytes = MAX((uint64_t)st->st_blocks * BLOCK_SIZE, ENTRY_MIN);

	if (st->st_ctim.tv_sec > t->since.tv_sec ||
	    (st->st_ctim.tv_sec == t->since.tv_sec && st->st_ctim.tv_nsec >= t->since.tv_nsec))
		t->bytes += S_ISDIR(st->st_mode) ? bytes : bytes / MAX(st->st_nlink, 1);
}

static int visit(const struct tree_entry *entry, void *arg)
{
	struct tally *t = arg;

	/* Beside the numbered layers lie our copies of the host's files, which have their own cap.
	 */
	if (t->in_run && entry->depth == 1 && !ascii_is_digit(*entry->name))
		return TREE_SKIP;
	count(t, &entry->st);
	if (t->bytes > t->limit)
		return -EDQUOT;
	if (S_ISDIR(entry->st.st_mode) &&
	    faccessat(entry->dir, entry->name, R_OK | X_OK, AT_EACCESS))
		return TREE_SKIP;
	return 0;
}

/* If the agent moves a folder meanwhile, the walk may miss files, but never counts too many. */
static void count_tree(struct tally *t, const char *path)
{
	static const struct tree_visitor visitor = { .visit = visit };
	AUTO_CLOSE int top = open(path, O_PATH | O_CLOEXEC);
	struct stat st;

	if (top < 0 || fstat(top, &st) < 0)
		return;
	if (S_ISDIR(st.st_mode))
		(void)!tree_walk(top, ".", -1, &visitor, t, NULL);
	else
		count(t, &st);
}

static void count_if_unlinked(struct tally *t, int fds, const char *number)
{
	AUTO_CLOSE int fd = -1;
	struct statfs fs;
	struct stat st;

	if (fstatat(fds, number, &st, 0) < 0 || !S_ISREG(st.st_mode) || st.st_nlink > 0 ||
	    (fd = openat(fds, number, O_PATH | O_CLOEXEC)) < 0 || fstatfs(fd, &fs) < 0 ||
	    fs.f_type == TMPFS_MAGIC)
		return;
	for (size_t i = 0; i < t->n_seen; i++)
		if (t->seen[i].device == st.st_dev && t->seen[i].inode == st.st_ino)
			return;
	ARRAY_PUSH(t->seen, t->n_seen, (struct unlinked){ st.st_dev, st.st_ino });
	count(t, &st);
}

static void count_open_files(struct tally *t, int proc)
{
	DIR *processes = procfs_list_open(proc, ".");

	for (const char *pid; (pid = procfs_list_next(processes));) {
		AUTO_FREE char *path = path_join(pid, "fd");
		DIR *fds = procfs_list_open(proc, path);

		for (const char *number; (number = procfs_list_next(fds));)
			count_if_unlinked(t, dirfd(fds), number);
	}
}

static uint64_t sample(char *const *paths, struct timespec since, uint64_t limit)
{
	struct tally t = { .since = since, .limit = limit, .in_run = true };

	count_open_files(&t, HELPER_PROC_FD);
	for (; *paths; paths++, t.in_run = false)
		count_tree(&t, *paths);
	free(t.seen);
	return t.bytes;
}

/* File times come from a coarse clock. After its next tick, no earlier write looks later. */
static struct timespec next_tick(void)
{
	struct timespec now, tick;

	clock_gettime(CLOCK_REALTIME, &now);
	do {
		(void)nanosleep(&(struct timespec){ .tv_nsec = 500000 }, NULL);
		clock_gettime(CLOCK_REALTIME_COARSE, &tick);
	} while (tick.tv_sec == now.tv_sec && tick.tv_nsec <= now.tv_nsec);
	return tick;
}

int disk_meter_main(pid_t init, uint64_t limit, char *const *paths)
{
	struct pollfd done = { .fd = HELPER_CHANNEL_FD, .events = POLLIN };
	struct timespec since = next_tick();

	if ((init && setns((int)syscall(SYS_pidfd_open, init, 0), CLONE_NEWUSER) < 0) ||
	    write(HELPER_CHANNEL_FD, "", 1) < 0)
		return DISK_FAILED;
	for (;;) {
		uint64_t began = clock_now_ms(), used = sample(paths, since, limit), rest;

		if (used > limit)
			return DISK_OVER;
		if (done.revents)
			return DISK_WITHIN;
		rest = MAX((limit - used) / FASTEST_BYTES_PER_MS,
			   (clock_now_ms() - began) * REST_RATIO);
		(void)poll(&done, 1, (int)MAX(MIN(rest, REST_MAX_MS), REST_MIN_MS));
	}
}
