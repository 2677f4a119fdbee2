#include <fcntl.h>
#include <signal.h>
#include <sys/wait.h>

#include "base/io.h"
#include "base/subprocess.h"
#include "tests/support/unit.h"

/* Runs a script with its descriptor 1 on a file, and compares what it printed. */
static void assert_prints(struct subprocess how, const char *script, const char *expected)
{
	AUTO_CLOSE int out = memory_file("out", "", 0);
	AUTO_BUF struct buf text = { 0 };
	pid_t pid;

	how.argv = (char *[]){ "sh", "-c", (char *)script, NULL };
	how.fds[0] = how.fds[2] = DEV_NULL;
	how.fds[1] = out;
	how.n_fds = 3;
	pid = subprocess_start(&how, NULL);
	assert_true(pid > 0);
	assert_true(subprocess_wait(pid) >= 0);
	assert_int_equal(lseek(out, 0, SEEK_SET), 0);
	assert_int_equal(read_all(out, 4096, &text), 0);
	assert_string_equal(buf_str(&text), expected);
}

static void folder_and_environment_are_set(void **state)
{
	assert_prints((struct subprocess){ .dir = "/proc", .env = (char *[]){ "A=b", NULL } },
		      "echo $PWD $A $HOME", "/proc b\n");
}

static void other_descriptors_are_closed_unless_kept(void **state)
{
	static const char script[] = "test -e /proc/self/fd/77 && echo open || echo closed";
	AUTO_CLOSE int inheritable = dup2(STDERR_FILENO, 77);

	assert_int_equal(inheritable, 77);
	assert_prints((struct subprocess){ 0 }, script, "closed\n");
	assert_prints((struct subprocess){ .keep_fds = true }, script, "open\n");
}

static void ignored_signals_are_reset_unless_kept(void **state)
{
	signal(SIGHUP, SIG_IGN);
	assert_prints((struct subprocess){ 0 }, "kill -HUP $$; echo alive", "");
	assert_prints((struct subprocess){ .keep_ignored = true }, "kill -HUP $$; echo alive",
		      "alive\n");
	signal(SIGHUP, SIG_DFL);
}

static void a_failure_to_start_is_an_error_and_leaves_no_child(void **state)
{
	char *missing[] = { "/no/such/program", NULL }, *real[] = { "true", NULL };
	struct error err;

	assert_int_equal(subprocess_start(&(struct subprocess){ .argv = missing }, &err), -ENOENT);
	assert_string_equal(err.text, "cannot execute /no/such/program: No such file or directory");
	assert_int_equal(
		subprocess_start(&(struct subprocess){ .argv = real, SUBPROCESS_FDS(-1) }, &err),
		-EBADF);
	assert_int_equal(subprocess_wait(-1), -ECHILD);
}

static void the_death_signal_ends_a_child_with_its_parent(void **state)
{
	int ends[2];
	char byte;

	assert_int_equal(pipe2(ends, O_CLOEXEC), 0);

	const struct subprocess how = { .argv = (char *[]){ "sh", "-c", "sleep 20 >&-; echo alive",
							    NULL },
					SUBPROCESS_FDS(DEV_NULL, ends[1], DEV_NULL),
					.death_signal = SIGKILL };
	const pid_t parent = subprocess_fork(&(struct subprocess){ 0 }, NULL);
	if (parent == 0)
		_exit(subprocess_start(&how, NULL) < 0);
	close(ends[1]);
	assert_int_equal(subprocess_wait(parent), 0);
	assert_int_equal(read(ends[0], &byte, 1), 0);
	close(ends[0]);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(folder_and_environment_are_set),
		cmocka_unit_test(other_descriptors_are_closed_unless_kept),
		cmocka_unit_test(ignored_signals_are_reset_unless_kept),
		cmocka_unit_test(a_failure_to_start_is_an_error_and_leaves_no_child),
		cmocka_unit_test(the_death_signal_ends_a_child_with_its_parent),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
