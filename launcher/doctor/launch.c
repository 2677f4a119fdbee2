/* The last check: a whole run, which finds what no check of a single feature looks for. */
#include <fcntl.h>
#include <string.h>

#include "base/alloc.h"
#include "base/install.h"
#include "base/io.h"
#include "base/subprocess.h"
#include "base/text.h"
#include "evidence/result.h"
#include "launcher/doctor/check.h"

#define OUTPUT_MAX (64 << 10)

static _Noreturn void exec_trial(const char *program, const char *state, int output)
{
	int fds[] = { open("/dev/null", O_RDONLY | O_CLOEXEC), output, output };

	if (arrange_fds(fds, ARRAY_LEN(fds), NULL) == 0 && chdir("/") == 0 &&
	    setenv("AGENTRUN_HOME", state, 1) == 0)
		execl(program, program, "--quiet", "--timeout=1m", "--set=files.workspace=none",
		      "--", "/bin/sh", "-c", ":", NULL);
	say("cannot execute %s: %s", program, strerror(errno));
	_exit(STATUS_FAILED);
}

static int run_trial(const char *state, struct error *err)
{
	AUTO_BUF struct buf said = { 0 };
	AUTO_FREE char *program = NULL;
	AUTO_CLOSE int output = memory_file("output", "", 0);

	if (output < 0)
		return fail_errno(err, "cannot make a file in memory");

	int r = install_path("bin/agentrun", &program, err);
	if (r < 0)
		return r;

	pid_t pid = fork();
	if (pid < 0)
		return fail_errno(err, "cannot start a process");
	if (pid == 0)
		exec_trial(program, state, output);
	if (spawn_wait(pid) == 0)
		return 0;
	if (lseek(output, 0, SEEK_SET) < 0 || read_all(output, OUTPUT_MAX, &said) < 0 || !said.len)
		return fail(err, EIO, "it gave no reason");

	const char *why = text_after(said.data, "agentrun: ") ?: said.data;
	return fail(err, EIO, "%.*s", (int)strcspn(why, "\n"), why);
}

void check_launch(struct finding *finding)
{
	AUTO_FREE char *state = NULL;
	struct error err;

	int r = doctor_make_scratch(&state, &err);
	if (r == 0) {
		r = run_trial(state, &err);
		doctor_remove_scratch(state);
	}
	if (r == 0)
		finding_set(finding, HEALTH_OK, NULL, "a trial run started and ended");
	else
		finding_set(
			finding, HEALTH_FAIL,
			"If a file of agentrun's is missing or cannot be executed, install it again.",
			"a trial run failed: %s", err.text);
}
