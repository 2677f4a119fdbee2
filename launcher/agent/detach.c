#include "launcher/agent/detach.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "base/io.h"
#include "base/json.h"
#include "base/subprocess.h"
#include "base/text.h"

static struct {
	bool json;
	int ready;	    /* a byte tells the parent to exit with 0 */
	int output, errors; /* the caller's */
	int tie;	    /* a pidfd */
	struct event *tie_ended;
	int *inherited; /* open until ready, as they may be named in options: -p <(...) */
	size_t n_inherited;
} detached = { .ready = -1, .output = -1, .errors = -1, .tie = -1 };

static int list_inherited(struct error *err)
{
	DIR *dir = opendir("/proc/self/fd");
	uint64_t fd;

	if (!dir)
		return fail_errno(err, "cannot list /proc/self/fd");
	for (const struct dirent *entry; (entry = readdir(dir));)
		if (text_to_u64(entry->d_name, INT_MAX, &fd) && fd > STDERR_FILENO &&
		    (int)fd != dirfd(dir))
			ARRAY_PUSH(detached.inherited, detached.n_inherited, (int)fd);
	closedir(dir);
	return 0;
}

static int prepare(const struct detach_options *detach, int ready[static 2], struct error *err)
{
	int r = reserve_standard_fds(err);

	if (r == 0)
		r = list_inherited(err);
	if (r < 0)
		return r;
	detached.json = detach->json;
	if (detach->tie && (detached.tie = (int)syscall(SYS_pidfd_open, detach->tie, 0)) < 0)
		return fail_errno(err, "--tie %d", (int)detach->tie);
	return pipe2(ready, O_CLOEXEC) < 0 ? fail_errno(err, "cannot make a pipe") : 0;
}

static int await_child(pid_t child, int ready)
{
	char byte;
	int status;

	if (TEMP_FAILURE_RETRY(read(ready, &byte, 1)) == 1)
		return 0;
	status = subprocess_wait(child);
	if (status >= 0 && WIFEXITED(status) && WEXITSTATUS(status) != 0)
		return WEXITSTATUS(status);
	say("the supervisor ended before the sandbox was ready");
	return STATUS_FAILED;
}

int detach_fork(const struct detach_options *detach)
{
	struct error err;
	int ready[2];
	pid_t child;

	signal(SIGCHLD, SIG_DFL);
	if (prepare(detach, ready, &err) < 0) {
		say("%s", err.text);
		return STATUS_FAILED;
	}
	child = subprocess_fork(&(struct subprocess){ .new_session = true }, &err);
	if (child < 0) {
		say("cannot start a supervisor: %s", strerror(-child));
		return STATUS_FAILED;
	}
	close(ready[child > 0]);
	if (child > 0)
		return await_child(child, ready[0]);
	detached.ready = ready[1];
	return -1;
}

int detach_streams(const struct launch_plan *plan, struct error *err)
{
	AUTO_CLOSE int null = -1, log = -1;

	if (!plan->options->detached)
		return 0;
	if ((null = open("/dev/null", O_RDONLY | O_CLOEXEC)) < 0 ||
	    (log = openat(plan->run.fd, OUTPUT_FILE, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC,
			  0600)) < 0 ||
	    (detached.output = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0)) < 0 ||
	    (detached.errors = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0)) < 0 ||
	    dup2(null, STDIN_FILENO) < 0 || dup2(log, STDOUT_FILENO) < 0 ||
	    dup2(log, STDERR_FILENO) < 0)
		return fail_errno(err, "cannot send output to %s/" OUTPUT_FILE, plan->run.path);
	return 0;
}

void detach_say(const char *text)
{
	AUTO_FREE char *shown = text_escape(text, strlen(text));
	AUTO_FREE char *line = xasprintf("agentrun: %s\n", shown);

	(void)!write_all(detached.errors, line, strlen(line));
}

static int announce(const struct launch_plan *plan)
{
	AUTO_JSON json_t *facts =
		json_pack("{ss so ss}", "run", plan->run.id, "directory",
			  json_from_text(plan->run.path), "egress_hash", plan->egress_hash);
	AUTO_FREE char *dump = json_dumps(facts, JSON_COMPACT | JSON_ENSURE_ASCII);
	AUTO_FREE char *line = xasprintf("%s\n", detached.json && dump ? dump : plan->run.id);

	return write_all(detached.output, line, strlen(line));
}

static void on_tie_ended(int fd, short what, void *arg)
{
	struct supervisor *s = arg;

	supervisor_shut_down(s, supervisor_plan(s)->policy->limits.grace_ms,
			     "the process that it was tied to ended");
}

void detach_ready(struct supervisor *s)
{
	if (detached.ready < 0)
		return;
	/* A sandbox whose id nobody learns would never be stopped. */
	if (announce(supervisor_plan(s)) < 0 || write_all(detached.ready, "", 1) < 0) {
		supervisor_fail(s, "cannot write the run's id to standard output");
		return;
	}
	close_fd(&detached.ready);
	close_fd(&detached.output);
	close_fd(&detached.errors);
	while (detached.n_inherited)
		close(detached.inherited[--detached.n_inherited]);
	if (detached.tie >= 0)
		detached.tie_ended = supervisor_watch(s, detached.tie, EV_READ, on_tie_ended, s);
}

void detach_leave_loop(void)
{
	supervisor_unwatch(&detached.tie_ended);
}

void detach_restore_errors(void)
{
	if (detached.errors >= 0)
		(void)dup2(detached.errors, STDERR_FILENO);
}
