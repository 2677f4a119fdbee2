/*
 * This process plays init, and a child makes the system calls. To stand for a pid that was reused,
 * the child is killed and the notification is given our own pid: we have the same path at the same
 * address, and the same working directory.
 */
#include <fcntl.h>
#include <signal.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/subprocess.h"
#include "base/tree.h"
#include "init/intercept.h"
#include "tests/support/unit.h"
#include "tests/support/userns.h"

static int listener;

static int set_up(void **state)
{
	static const char *const folders[] = { "lower", "lower/d", "lower/d/e",
					       "upper", "work",	   "merged" };
	const struct intercept_request request = { .renames = true, .no_setuid = true };

	if (!userns_enter(CLONE_NEWNS) || mount("tmpfs", "/tmp", "tmpfs", 0, NULL) < 0 ||
	    chdir("/tmp") < 0 || mknod("file", S_IFREG | 0600, 0) < 0)
		return -1;
	for (size_t i = 0; i < ARRAY_LEN(folders); i++)
		if (mkdir(folders[i], 0700) < 0)
			return -1;
	if (mount("overlay", "merged", "overlay", 0,
		  "lowerdir=lower,upperdir=upper,workdir=work,userxattr") < 0)
		return -1;
	return intercept_install(&request, &listener, NULL) < 0 || listener < 0 ? -1 : 0;
}

static size_t count_threads(void)
{
	AUTO_CLOSE int tasks = open("/proc/self/task", O_PATH | O_CLOEXEC);
	AUTO_STRV struct strv names = { 0 };

	assert_int_equal(tree_list(tasks, &names), 0);
	return names.n;
}

static void handle(int (*call)(void), bool caller_dies)
{
	const size_t threads = count_threads();
	const pid_t caller = subprocess_fork(&(struct subprocess){ .death_signal = SIGKILL }, NULL);
	struct notification notification;

	if (caller == 0)
		_exit(call() != 0);
	assert_true(caller > 0);
	assert_true(notification_receive(listener, &notification));
	if (caller_dies) {
		assert_true(WIFSIGNALED(subprocess_kill(caller)));
		notification.notice.pid = (uint32_t)getpid();
	}
	intercept_handle(&notification);
	if (!caller_dies)
		assert_true(WIFEXITED(subprocess_wait(caller)));
	for (int i = 0; i < 30000 && count_threads() > threads; i++)
		usleep(1000);
	assert_int_equal(count_threads(), threads);
}

static int make_setuid(void)
{
	return chmod("file", 04755);
}

static mode_t mode_of(const char *path)
{
	struct stat st;

	assert_int_equal(stat(path, &st), 0);
	return st.st_mode & ALLPERMS;
}

static void chmod_is_done_only_for_a_caller_that_waits(void **state)
{
	handle(make_setuid, true);
	assert_int_equal(mode_of("file"), 0600);
	handle(make_setuid, false);
	assert_int_equal(mode_of("file"), 0755);
}

static int rename_folder(void)
{
	return rename("merged/d", "merged/renamed");
}

static void copy_up_is_done_only_for_a_caller_that_waits(void **state)
{
	handle(rename_folder, true);
	assert_int_equal(access("upper/d", F_OK), -1);
	handle(rename_folder, false);
	assert_int_equal(access("upper/d", F_OK), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(chmod_is_done_only_for_a_caller_that_waits),
		cmocka_unit_test(copy_up_is_done_only_for_a_caller_that_waits),
	};

	return cmocka_run_group_tests(tests, set_up, NULL);
}
