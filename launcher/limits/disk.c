/*
 * Quotas on a filesystem take privilege, so the meter walks the run's layers and `write` folders.
 * It is outside the sandbox's pid namespace, where the agent cannot see it, but in its user
 * namespace, where no mode that the agent gives a folder keeps it out.
 */
#include "launcher/limits/disk.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/vfs.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/path.h"
#include "base/procfs.h"
#include "base/subprocess.h"
#include "base/tree.h"

#define REST_MIN_MS 20
#define REST_MAX_MS 1000
#define REST_RATIO 4 /* it rests this many times as long as it walks */
/* The next sample comes before a writer at this pace could have passed the limit. */
#define HOG_BYTES_PER_MS (2U << 20)
#define BLOCK_SIZE 512
#define ENTRY_MIN 256 /* an empty file still takes an inode */

enum verdict { VERDICT_WITHIN, VERDICT_OVER, VERDICT_FAILED };

struct disk_meter {
	pid_t pid;
	int line; /* each side says "done" by closing its end */
	int verdict;
};

struct unlinked {
	dev_t device;
	ino_t inode;
};

struct tally {
	struct timespec since;
	uint64_t bytes, limit;
	struct unlinked *seen;
	size_t n_seen;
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

	count(t, &entry->st);
	if (t->bytes > t->limit)
		return -EDQUOT;
	if (S_ISDIR(entry->st.st_mode) &&
	    faccessat(entry->dir, entry->name, R_OK | X_OK, AT_EACCESS))
		return TREE_SKIP;
	return 0;
}

/* A walk that the agent upsets by moving a folder has still counted only what is there. */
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

static uint64_t sample(const struct launch_plan *plan, int proc, struct timespec since,
		       uint64_t limit)
{
	const struct policy_mounts *writes = &plan->policy->files.write;
	AUTO_FREE char *layers = path_join(plan->run.path, "files");
	AUTO_FREE char *record = path_join(plan->run.path, RECORD_FILE);
	struct tally t = { .since = since, .limit = limit };

	count_open_files(&t, proc);
	count_tree(&t, layers);
	count_tree(&t, record); /* the agent makes it grow as surely */
	for (size_t i = 0; i < writes->n; i++)
		count_tree(&t, writes->v[i].source);
	free(t.seen);
	return t.bytes;
}

static enum verdict watch(const struct launch_plan *plan, int line, int proc, struct timespec since,
			  uint64_t limit)
{
	struct pollfd done = { .fd = line, .events = POLLIN };

	for (;;) {
		uint64_t began = clock_now_ms(), used = sample(plan, proc, since, limit), rest;

		if (used > limit)
			return VERDICT_OVER;
		if (done.revents)
			return VERDICT_WITHIN;
		rest = MAX((limit - used) / HOG_BYTES_PER_MS,
			   (clock_now_ms() - began) * REST_RATIO);
		(void)poll(&done, 1, (int)MAX(MIN(rest, REST_MAX_MS), REST_MIN_MS));
	}
}

/* It keeps none of the supervisor's descriptors, whose closing others wait for. */
static enum verdict become_meter(const struct supervisor *s, int line, struct timespec since,
				 uint64_t limit)
{
	AUTO_CLOSE int init = (int)syscall(SYS_pidfd_open, supervisor_runtime(s)->sandbox->pid, 0);
	sigset_t all;

	sigfillset(&all);
	if (sigprocmask(SIG_SETMASK, &all, NULL) < 0 ||
	    (!supervisor_plan(s)->account.reserved && setns(init, CLONE_NEWUSER) < 0) ||
	    dup2(line, 0) < 0 || dup2(supervisor_runtime(s)->sandbox->proc, 1) < 0 ||
	    write(0, "", 1) < 0)
		return VERDICT_FAILED;
	init = -1;
	closefrom(3);
	return watch(supervisor_plan(s), 0, 1, since, limit);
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

int disk_meter_start(const struct supervisor *s, uint64_t limit, struct disk_meter **out,
		     struct error *err)
{
	struct timespec since = next_tick();
	int pair[2];
	char ready;
	pid_t pid;

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
		return fail_errno(err, "cannot apply limits.disk");
	pid = fork();
	if (pid == 0)
		_exit((int)become_meter(s, pair[1], since, limit));
	close(pair[1]);
	*out = xmalloc(sizeof(**out));
	**out = (struct disk_meter){ pid, pair[0], -EIO };
	if (pid < 0 || TEMP_FAILURE_RETRY(read(pair[0], &ready, 1)) != 1)
		return fail(err, EIO, "cannot apply limits.disk: its meter did not start");
	return 0;
}

int disk_meter_fd(const struct disk_meter *meter)
{
	return meter->line;
}

int disk_meter_verdict(struct disk_meter *meter)
{
	int status;

	if (meter->pid <= 0)
		return meter->verdict;
	(void)shutdown(meter->line, SHUT_WR);
	status = spawn_wait(meter->pid);
	meter->pid = 0;
	if (status >= 0 && WIFEXITED(status) && WEXITSTATUS(status) != VERDICT_FAILED)
		meter->verdict = WEXITSTATUS(status) == VERDICT_OVER;
	return meter->verdict;
}

void disk_meter_free(struct disk_meter *meter)
{
	if (!meter)
		return;
	if (meter->pid > 0) {
		kill(meter->pid, SIGKILL);
		spawn_wait(meter->pid);
	}
	close(meter->line);
	free(meter);
}
