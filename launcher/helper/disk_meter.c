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

#include "base/clock.h"
#include "base/text.h"
#include "base/tree.h"
#include "launcher/helper/helper.h"
#include "launcher/helper/unlinked_files.h"

#define REST_MIN_MS 20
#define REST_MAX_MS 1000
#define REST_RATIO 4 /* it rests this many times as long as it walks */
/* The next sample comes before a writer at this pace could have passed the limit. */
#define FASTEST_BYTES_PER_MS (2U << 20)
#define BLOCK_SIZE 512
#define ENTRY_MIN 256 /* an empty file still takes an inode */

struct tally {
	struct timespec since;
	uint64_t bytes, limit;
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

static void count_unlinked(int fd, const struct stat *st, pid_t holder, void *tally)
{
	struct statfs fs;

	if (fstatfs(fd, &fs) == 0 && fs.f_type != TMPFS_MAGIC)
		count(tally, st);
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
	struct tally t = { .since = next_tick(), .limit = limit };
	struct unlinked_files unlinked = { .visit = count_unlinked, .arg = &t };

	if ((geteuid() != 0 && setns((int)syscall(SYS_pidfd_open, init, 0), CLONE_NEWUSER) < 0) ||
	    write(HELPER_CHANNEL_FD, "", 1) < 0)
		return DISK_FAILED;
	for (;;) {
		uint64_t began = clock_now_ms(), rest;

		t.bytes = 0;
		if (!done.revents) /* or init is gone, and its pid may be another's */
			unlinked_files_find(init, &unlinked);
		for (char *const *path = paths; *path; path++) {
			t.in_run = path == paths;
			count_tree(&t, *path);
		}
		if (t.bytes > limit)
			return DISK_OVER;
		if (done.revents)
			return unlinked.incomplete ? DISK_INCOMPLETE : DISK_WITHIN;
		rest = MAX((limit - t.bytes) / FASTEST_BYTES_PER_MS,
			   (clock_now_ms() - began) * REST_RATIO);
		(void)poll(&done, 1, (int)MAX(MIN(rest, REST_MAX_MS), REST_MIN_MS));
	}
}
