#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/install.h"
#include "base/lockdown.h"
#include "router/router.h"
#include "tests/support/userns.h"

static void become_router(bool locked)
{
	struct error err = { 0 };
	int filter = install_open(INSTALL_SHARE "seccomp/router.bpf", O_RDONLY, &err);

	if (!userns_enter(CLONE_NEWNS | CLONE_NEWNET))
		_exit(255);
	if (locked && lockdown_enter(filter, &err) < 0) {
		(void)fprintf(stderr, "%s\n", err.text);
		_exit(255);
	}
}

/* The wait status of a child that exits with the errno of `action`. */
static int attempt(int (*action)(void), bool locked)
{
	pid_t child = fork();
	int status;

	if (child == 0) {
		become_router(locked);
		_exit(action() < 0 ? errno : 0);
	}
	assert_int_equal(waitpid(child, &status, 0), child);
	return status;
}

static int tcp_socket(void)
{
	return socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
}

static int unix_socket(void)
{
	return socket(AF_UNIX, SOCK_STREAM, 0);
}

static int unix_pair(void)
{
	return socketpair(AF_UNIX, SOCK_DGRAM, 0, (int[2]){ 0 });
}

static int netlink_socket(void)
{
	return socket(AF_NETLINK, SOCK_RAW, 0);
}

static int open_root(void)
{
	return open("/", O_RDONLY | O_CLOEXEC);
}

static int map_code(void)
{
	void *page = mmap(NULL, 1, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	return page == MAP_FAILED ? -1 : 0;
}

static int new_process(void)
{
	return fork();
}

static int new_namespace(void)
{
	return unshare(CLONE_NEWNS);
}

static int run_program(void)
{
	return execl("/bin/true", "true", NULL);
}

static void filter(void **state)
{
	static const struct {
		int (*action)(void);
		int error;
	} cases[] = {
		{ tcp_socket, 0 },	    { unix_socket, ENOSYS }, { unix_pair, ENOSYS },
		{ netlink_socket, ENOSYS }, { open_root, ENOENT },   { map_code, ENOSYS },
		{ new_namespace, ENOSYS },
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		assert_int_equal(attempt(cases[i].action, false), 0);
		assert_int_equal(attempt(cases[i].action, true), W_EXITCODE(cases[i].error, 0));
	}
	assert_int_equal(attempt(new_process, false), 0);
	assert_int_not_equal(attempt(new_process, true), 0);
	assert_int_equal(attempt(run_program, false), 0);
	assert_int_equal(WTERMSIG(attempt(run_program, true)), SIGSYS);
}

static void dies_with_its_parent(void **state)
{
	int pair[2], status;
	char byte;

	assert_int_equal(prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0), 0);
	assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, pair), 0);

	pid_t parent = fork();
	if (parent == 0 && fork() == 0) {
		alarm(30);
		become_router(true);
		_exit(write(pair[0], "", 1) + read(pair[0], &byte, 1) > 0);
	}
	if (parent == 0) {
		close(pair[0]);
		_exit(read(pair[1], &byte, 1) != 1);
	}
	close(pair[0]);
	assert_int_equal(waitpid(parent, &status, 0), parent);
	assert_int_equal(status, 0);
	assert_true(wait(&status) > 0);
	assert_int_equal(WTERMSIG(status), SIGKILL);
	close(pair[1]);
}

int main(void)
{
	/* In this order, since the filter's test leaves orphans that the other would adopt. */
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(dies_with_its_parent),
		cmocka_unit_test(filter),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
