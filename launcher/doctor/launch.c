/* The last checks: whole runs, which find faults that the checks of single features miss. */
#include <string.h>

#include "base/install.h"
#include "base/io.h"
#include "base/strv.h"
#include "base/subprocess.h"
#include "base/text.h"
#include "launcher/doctor/check.h"
#include "launcher/runtime/gvisor.h"

#define OUTPUT_MAX (64 << 10)

static int run_test_sandbox(const char *state, char *kernel, struct error *err)
{
	AUTO_BUF struct buf printed = { 0 };
	AUTO_STRV struct strv env = { 0 };
	AUTO_FREE char *program = NULL;
	AUTO_CLOSE int output = memory_file("output", "", 0);

	if (output < 0)
		return fail_errno(err, "cannot make a file in memory");

	int r = install_path("bin/agentrun", &program, err);
	if (r < 0)
		return r;

	for (char **variable = environ; *variable; variable++)
		strv_push(&env, *variable);
	strv_setenv(&env, "AGENTRUN_HOME", state);

	char *argv[] = { program, "--quiet", "--timeout=1m", "--set=files.workspace=none",
			 kernel,  "--",	     "/bin/sh",	     "-c",
			 ":",	  NULL };
	const struct subprocess run = {
		.argv = argv, .env = env.v, .dir = "/", SUBPROCESS_FDS(DEV_NULL, output, output)
	};
	const pid_t pid = subprocess_start(&run, err);
	if (pid < 0)
		return pid;
	if (subprocess_wait(pid) == 0)
		return 0;
	if (lseek(output, 0, SEEK_SET) < 0 || read_all(output, OUTPUT_MAX, &printed) < 0 ||
	    !printed.len)
		return fail(err, EIO, "it gave no reason");

	const char *why = text_after(printed.data, "agentrun: ") ?: printed.data;
	return fail(err, EIO, "%.*s", (int)strcspn(why, "\n"), why);
}

static int try_run(char *kernel, struct error *err)
{
	AUTO_FREE char *state = NULL;

	int r = doctor_make_scratch(&state, err);
	if (r == 0) {
		r = run_test_sandbox(state, kernel, err);
		doctor_remove_scratch(state);
	}
	return r;
}

void check_launch(struct finding *finding)
{
	struct error err;

	if (try_run("--set=sandbox.kernel=shared", &err) == 0)
		finding_set(finding, HEALTH_OK, NULL, "a trial run started and ended");
	else
		finding_set(
			finding, HEALTH_FAIL,
			"If a file of agentrun's is missing or cannot be executed, install it again.",
			"a trial run failed: %s", err.text);
}

/* Runs that do not ask for gVisor work either way. */
void check_gvisor(struct finding *finding)
{
	AUTO_FREE char *runsc = NULL;
	struct error err;

	if (gvisor_find_runsc(&runsc, &err) == 0 &&
	    try_run("--set=sandbox.kernel=gvisor", &err) == 0)
		finding_set(finding, HEALTH_OK, NULL, "sandbox.kernel = gvisor works, with %s",
			    runsc);
	else
		finding_set(finding, HEALTH_NOTE, "Only runs that ask for gVisor need this.", "%s",
			    err.text);
}
