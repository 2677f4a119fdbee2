#include "tests/fuzz/scratch.h"

#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <time.h>

#include "base/io.h"
#include "base/tree.h"
#include "tests/fuzz/fuzz.h"
#include "tests/support/userns.h"

#define MOUNT_POINT "/dev/shm"
#define FDS "/proc/self/fd"
#define SECONDS_MAX 20

static const char *const own[] = { "/in", "/out" };
static const char *const watched[] = { "/", "/outside", "/outside/file" };
static struct stat before[ARRAY_LEN(watched)];
static int namespace;
static char real_cwd[PATH_MAX];
static timer_t timer;

/*
 * libFuzzer, the symboliser and the leak checker all need the real root. It is not held open, since
 * /proc/self/fd would then lead there.
 */
static void return_to_real_root(void)
{
	if (unshare(CLONE_FS) < 0 || setns(namespace, CLONE_NEWNS) < 0 || chdir(real_cwd) < 0)
		_exit(1);
}

/* The sanitizers call these before a report. ASan also reports SIGABRT, and so the timer. */
/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
void __asan_on_error(void) __attribute__((alias("return_to_real_root")));
void __ubsan_on_report(void) __attribute__((alias("return_to_real_root")));
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

/* Before libFuzzer starts a thread. */
__attribute__((constructor)) static void make_namespace(void)
{
	struct sigevent event = { .sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGABRT };

	require(userns_enter(CLONE_NEWNS));
	require(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0);
	require(mount("scratch", MOUNT_POINT, "tmpfs", MS_NODEV, "size=64m,nr_inodes=20k") == 0);
	require(make_folders(MOUNT_POINT FDS) == 0);
	require(mount(FDS, MOUNT_POINT FDS, NULL, MS_BIND, NULL) == 0);
	namespace = open("/proc/self/ns/mnt", O_RDONLY | O_CLOEXEC);
	require(namespace >= 0 && getcwd(real_cwd, sizeof(real_cwd)));
	require(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0);
	require(mkdir(MOUNT_POINT "/outside", 0755) == 0);
	scratch_write(MOUNT_POINT "/outside/file", "{}", 2);
}

static void set_timer(time_t seconds)
{
	require(timer_settime(timer, 0, &(struct itimerspec){ .it_value.tv_sec = seconds }, NULL) ==
		0);
}

void scratch_enter(void)
{
	static const struct timespec long_ago[2] = { { 1, 0 }, { 1, 0 } };

	require(unshare(CLONE_FS) == 0); /* or libFuzzer's thread would be left in there */
	require(chroot(MOUNT_POINT) == 0 && chdir("/") == 0);
	for (size_t i = 0; i < ARRAY_LEN(own); i++)
		require(mkdir(own[i], 0700) == 0);
	for (size_t i = 0; i < ARRAY_LEN(watched); i++)
		require(utimensat(AT_FDCWD, watched[i], long_ago, 0) == 0 &&
			lstat(watched[i], &before[i]) == 0);
	set_timer(SECONDS_MAX);
}

void scratch_leave(void)
{
	for (size_t i = 0; i < ARRAY_LEN(watched); i++) {
		struct stat now;

		require(lstat(watched[i], &now) == 0 && now.st_mtime == before[i].st_mtime);
		require(now.st_mode == before[i].st_mode && now.st_nlink == before[i].st_nlink);
	}
	for (size_t i = 0; i < ARRAY_LEN(own); i++)
		require(tree_remove(AT_FDCWD, own[i], NULL) == 0);
	set_timer(0);
	return_to_real_root();
}

void scratch_write(const char *path, const void *data, size_t len)
{
	require(write_new(AT_FDCWD, path, 0644, data, len) == 0);
}
