/* Each case confines a child of its own, with no mount or namespace to do the refusing for it. */
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "init/landlock.h"
#include "tests/support/unit.h"

struct setting {
	const char *writable; /* besides "in" */
	bool permit_mounts;
	long broken_call; /* made to fail with broken_errno */
	unsigned broken_errno;
};

/* What the child met: errnos, but for the first two. */
struct outcome {
	int result, abi;
	int create_in, rename_in, read_out, write_out, create_out, truncate_out, signal_out;
};

static int errno_of(long result)
{
	return result < 0 ? errno : 0;
}

static void break_call(long number, unsigned error)
{
	struct sock_filter code[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, (uint32_t)number, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | error),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	struct sock_fprog program = { ARRAY_LEN(code), code };

	if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) < 0)
		_exit(1);
}

static void try_everything(const struct setting *setting, struct outcome *out)
{
	const char *writable[] = { "in", setting->writable };
	struct landlock_request request = { writable, setting->writable ? 2 : 1,
					    setting->permit_mounts, NULL };
	struct error err = { 0 };

	if (mkdir("in", 0700) < 0 || mkdir("in/sub", 0700) < 0 || creat("out", 0600) < 0 ||
	    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
		_exit(1);
	if (setting->broken_errno)
		break_call(setting->broken_call, setting->broken_errno);
	out->result = landlock_restrict(&request, &out->abi, &err);
	out->create_in = errno_of(creat("in/new", 0600));
	out->rename_in = errno_of(rename("in/new", "in/sub/new"));
	out->read_out = errno_of(open("out", O_RDONLY | O_CLOEXEC));
	out->write_out = errno_of(open("out", O_WRONLY | O_CLOEXEC));
	out->create_out = errno_of(creat("new", 0600));
	out->truncate_out = errno_of(truncate("out", 0));
	out->signal_out = errno_of(kill(getppid(), 0));
}

static struct outcome confine(struct setting setting)
{
	static const char *const made[] = { "in/sub/new", "in/sub", "in/new", "in", "out", "new" };
	struct outcome *shared = mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE,
				      MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	char dir[] = "/tmp/landlock-XXXXXX";
	struct outcome outcome;
	int status = -1;
	pid_t child;

	assert_true(shared != MAP_FAILED && mkdtemp(dir) && chdir(dir) == 0);
	child = fork();
	if (child == 0) {
		try_everything(&setting, shared);
		_exit(0);
	}
	assert_int_equal(waitpid(child, &status, 0), child);
	for (size_t i = 0; i < ARRAY_LEN(made); i++)
		(void)remove(made[i]);
	assert_true(chdir("/") == 0 && rmdir(dir) == 0);
	assert_int_equal(status, 0);
	outcome = *shared;
	munmap(shared, sizeof(*shared));
	return outcome;
}

static void need_version(long version)
{
	if (syscall(SYS_landlock_create_ruleset, NULL, 0, 1) < version)
		skip();
}

static void writes_stay_beneath_the_given_paths(void **state)
{
	struct outcome got;

	(void)state;
	need_version(2);
	got = confine((struct setting){ 0 });
	assert_int_equal(got.result, 0);
	assert_int_equal(got.create_in | got.rename_in | got.read_out, 0);
	assert_int_equal(got.write_out, EACCES);
	assert_int_equal(got.create_out, EACCES);
	assert_int_equal(got.truncate_out, got.abi >= 3 ? EACCES : 0);
	assert_int_equal(got.signal_out, got.abi >= 6 ? EPERM : 0);
}

static void a_writable_file_does_not_open_its_directory(void **state)
{
	struct outcome got;

	(void)state;
	need_version(2);
	got = confine((struct setting){ .writable = "out" });
	assert_int_equal(got.result | got.write_out | got.truncate_out, 0);
	assert_int_equal(got.create_out, EACCES);
}

static void permitting_mounts_keeps_the_scopes(void **state)
{
	struct outcome got;

	(void)state;
	need_version(6);
	got = confine((struct setting){ .permit_mounts = true });
	assert_int_equal(got.result | got.write_out | got.create_out, 0);
	assert_int_equal(got.signal_out, EPERM);
}

static void absence_is_no_error(void **state)
{
	static const unsigned errors[] = { ENOSYS, EOPNOTSUPP, EPERM };

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(errors); i++) {
		struct outcome got = confine((struct setting){
			.broken_call = SYS_landlock_create_ruleset, .broken_errno = errors[i] });

		assert_int_equal(got.result | got.abi, 0);
		assert_int_equal(got.write_out | got.create_out | got.signal_out, 0);
	}
}

static void any_other_failure_is_an_error(void **state)
{
	static const long calls[] = { SYS_landlock_create_ruleset, SYS_landlock_add_rule,
				      SYS_landlock_restrict_self };

	(void)state;
	need_version(2);
	assert_int_equal(confine((struct setting){ .writable = "missing" }).result, -ENOENT);
	for (size_t i = 0; i < ARRAY_LEN(calls); i++) {
		struct setting setting = { .broken_call = calls[i], .broken_errno = ENOMEM };

		assert_int_equal(confine(setting).result, -ENOMEM);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(writes_stay_beneath_the_given_paths),
		cmocka_unit_test(a_writable_file_does_not_open_its_directory),
		cmocka_unit_test(permitting_mounts_keeps_the_scopes),
		cmocka_unit_test(absence_is_no_error),
		cmocka_unit_test(any_other_failure_is_an_error),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
