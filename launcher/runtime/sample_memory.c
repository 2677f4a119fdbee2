/*
 * Shared memory outlasts its mappings, so it is counted at its source where there is one to ask:
 * the tmpfs, the list of System V segments, an open memfd. Only the rest is counted by mapping.
 *
 * No rlimit backs the samples up: RLIMIT_AS and RLIMIT_DATA count address space, of which Java, Go
 * and the sanitizers reserve far more than they use.
 */
#include <fcntl.h>
#include <search.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "base/alloc.h"
#include "base/io.h"
#include "base/procfs.h"
#include "base/text.h"
#include "launcher/helper/unlinked_files.h"
#include "launcher/runtime/sample.h"

#define KIB 1024
#define INODE_BYTES 1024 /* as tmpfs itself reckons an inode and its name */
#define SEGMENTS_TEXT_MAX (8U << 20)
#define MEMFD_PREFIX "/memfd:"

/* Columns of /proc/sysvipc/shm, from 0. */
enum { SEGMENT_RSS = 14, SEGMENT_SWAP = 15 };

struct survey {
	int proc;
	void *memfds; /* a search tree of the inodes that have been counted */
	uint64_t in_memfds;
	bool provisional;
};

uint64_t sample_tmpfs(int tmpfs)
{
	struct statfs fs;

	if (fstatfs(tmpfs, &fs) < 0)
		return 0;
	return (fs.f_blocks - fs.f_bfree) * (uint64_t)fs.f_bsize +
	       (fs.f_files - fs.f_ffree) * INODE_BYTES;
}

static uint64_t in_segments(int segments)
{
	AUTO_BUF struct buf text = { 0 };
	uint64_t bytes = 0;

	if (lseek(segments, 0, SEEK_SET) < 0 || read_all(segments, SEGMENTS_TEXT_MAX, &text) < 0)
		return 0;
	for (char *rest = text.data, *line; (line = strsep(&rest, "\n"));) {
		for (int column = 0; column <= SEGMENT_SWAP; column++) {
			uint64_t value = strtoull(line, &line, 10);

			bytes += column >= SEGMENT_RSS ? value : 0;
		}
	}
	return bytes;
}

static int compare_inodes(const void *left, const void *right)
{
	uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;

	return (a > b) - (a < b);
}

static bool was_counted(const struct survey *survey, uint64_t inode)
{
	return tfind(&inode, &survey->memfds, compare_inodes);
}

bool sample_is_memfd(int fd)
{
	char path[32], link[sizeof(MEMFD_PREFIX)] = "";

	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	return readlink(path, link, sizeof(link) - 1) > 0 && strcmp(link, MEMFD_PREFIX) == 0;
}

static void count_memfd(int fd, const struct stat *st, pid_t holder, void *arg)
{
	struct survey *survey = arg;
	uint64_t *inode;

	if (!sample_is_memfd(fd) || was_counted(survey, st->st_ino))
		return;
	inode = xmalloc(sizeof(*inode));
	*inode = st->st_ino;
	if (!tsearch(inode, &survey->memfds, compare_inodes))
		out_of_memory();
	survey->in_memfds += (uint64_t)st->st_blocks * 512;
}

uint64_t sample_resident(const char *status)
{
	static const char *const keys[] = { "RssAnon:", "RssShmem:", "VmSwap:", "VmPTE:" };
	uint64_t kib = 0;

	for (size_t i = 0; i < ARRAY_LEN(keys); i++)
		kib += procfs_number(status, keys[i]);
	return kib * KIB;
}

static uint64_t estimate(struct survey *survey, int task)
{
	AUTO_FREE char *status = procfs_read(task, "status");

	return sample_resident(status);
}

/* `line` heads a mapping in smaps: "range permissions offset device inode name". */
static bool has_no_source(const struct survey *survey, char *line)
{
	uint64_t inode;

	for (int column = 0; column < 4 && line; column++)
		strsep(&line, " ");
	if (!line)
		return false;
	inode = strtoull(line, &line, 10);
	line += strspn(line, " ");
	if (text_after(line, MEMFD_PREFIX))
		return !was_counted(survey, inode);
	return text_after(line, "/dev/zero (deleted)") || text_after(line, "[anon_shmem:");
}

static uint64_t in_shared_mappings(const struct survey *survey, int task)
{
	AUTO_CLOSE int fd = openat(task, "smaps", O_RDONLY | O_CLOEXEC);
	FILE *smaps = fd < 0 ? NULL : fdopen(fd, "r");
	AUTO_FREE char *line = NULL;
	bool counts = false;
	uint64_t kib = 0;
	size_t size;

	if (!smaps)
		return 0;
	(void)take_fd(&fd);
	while (getline(&line, &size, smaps) > 0) {
		if (line[strspn(line, "0123456789abcdef")] == '-')
			counts = has_no_source(survey, line);
		else if (counts)
			kib += procfs_number(line, "Pss:");
	}
	(void)fclose(smaps);
	return kib * KIB;
}

static uint64_t count_exactly(struct survey *survey, int task)
{
	AUTO_FREE char *status = procfs_read(task, "status");
	AUTO_FREE char *rollup = NULL;
	uint64_t kib = procfs_number(status, "VmPTE:");

	if (sample_process(task, ".").newborn) {
		survey->provisional = true;
		return 0;
	}
	rollup = procfs_read(task, "smaps_rollup");
	if (!rollup)
		return estimate(survey, task);
	kib += procfs_number(rollup, "Pss_Anon:") + procfs_number(rollup, "SwapPss:");
	return kib * KIB +
	       (procfs_number(rollup, "Pss_Shmem:") ? in_shared_mappings(survey, task) : 0);
}

static bool has_memory(int task)
{
	AUTO_FREE char *statm = procfs_read(task, "statm");

	return statm && statm[0] != '0';
}

/* Once a process's first thread has exited, only the others show its memory. */
static int open_live_thread(int proc, const char *pid)
{
	AUTO_CLOSE int process = openat(proc, pid, O_PATH | O_DIRECTORY | O_CLOEXEC);
	DIR *list;

	if (has_memory(process))
		return take_fd(&process);
	list = procfs_list_open(process, "task");
	for (const char *tid; (tid = procfs_list_next(list));) {
		AUTO_CLOSE int task = openat(dirfd(list), tid, O_PATH | O_DIRECTORY | O_CLOEXEC);

		if (has_memory(task)) {
			closedir(list);
			return take_fd(&task);
		}
	}
	return -1;
}

static uint64_t sum(struct survey *survey, uint64_t (*measure)(struct survey *survey, int task))
{
	DIR *list = procfs_list_open(survey->proc, ".");
	uint64_t bytes = 0;

	for (const char *pid; (pid = procfs_list_next(list));) {
		AUTO_CLOSE int task = open_live_thread(survey->proc, pid);

		if (task >= 0)
			bytes += measure(survey, task);
	}
	return bytes;
}

struct memory_usage sample_memory(const struct memory_sources *sources, uint64_t limit)
{
	struct survey survey = { .proc = sources->proc };
	struct unlinked_files unlinked = { .visit = count_memfd, .arg = &survey };
	uint64_t in_files = sample_tmpfs(sources->tmpfs), mapped;

	in_files -= MIN(in_files, sources->tmpfs_base);
	unlinked_files_find(sources->init, &unlinked);
	in_files += in_segments(sources->segments);
	mapped = sum(&survey, estimate);
	if (in_files + survey.in_memfds + mapped > limit)
		mapped = sum(&survey, count_exactly);
	tdestroy(survey.memfds, free);
	return (struct memory_usage){ in_files + survey.in_memfds + mapped, in_files,
				      survey.provisional, unlinked.incomplete };
}
