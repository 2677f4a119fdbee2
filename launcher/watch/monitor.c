/*
 * The policy's monitor: a command on the host that reads the record as it grows and writes orders.
 * It is fed from the file, so one that falls behind costs no memory and misses nothing.
 */
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "base/io.h"
#include "base/subprocess.h"
#include "base/text.h"
#include "launcher/links/router_channel.h"
#include "launcher/watch/quarantine.h"

#define ORDER_MAX 4096
#define FEED_BYTES (1U << 20)
#define LAST_READS_MAX 64

static struct monitor {
	pid_t pid; /* 0 once reaped */
	int pidfd, record, input, output;
	struct event *writable, *readable, *exited;
	bool finishing;
	size_t len;
	char orders[ORDER_MAX];
} * monitor;

static void close_input(struct monitor *m)
{
	event_del(m->writable);
	close_fd(&m->input);
}

static void feed(void)
{
	struct monitor *m = monitor;
	ssize_t n;

	if (!m || !m->writable || m->input < 0)
		return;
	while ((n = sendfile(m->input, m->record, NULL, FEED_BYTES)) > 0)
		continue;
	if (n < 0 && errno == EAGAIN)
		event_add(m->writable, NULL);
	else if (n < 0 || m->finishing)
		close_input(m);
}

static void on_writable(int fd, short what, void *arg)
{
	feed();
}

/* A run that was already cut short keeps its reason. */
static void fail_run(struct supervisor *s, const char *message)
{
	enum outcome outcome = supervisor_result(s)->outcome;

	if (supervisor_phase(s) == PHASE_RUNNING || outcome == OUTCOME_EXITED ||
	    outcome == OUTCOME_SIGNALED)
		supervisor_fail(s, message);
}

static bool answer(struct supervisor *s, const char *id, bool allow)
{
	struct router_approval order = { .allow = allow };

	if (!text_to_u64(id, UINT64_MAX, &order.request))
		return false;
	if (supervisor_phase(s) < PHASE_DRAINING)
		router_channel_send(ROUTER_APPROVAL, &order, sizeof(order), NULL, 0);
	return true;
}

static bool run_order(struct supervisor *s, const char *word, const char *rest)
{
	bool quarantine = strcmp(word, "quarantine") == 0;

	if (strcmp(word, "allow") == 0 || strcmp(word, "deny") == 0)
		return answer(s, rest, *word == 'a');
	if (quarantine && supervisor_phase(s) == PHASE_RUNNING)
		quarantine_begin(s, "monitor", rest);
	else if (quarantine || strcmp(word, "abort") == 0)
		supervisor_abort(s, "monitor", "the monitor said %s%s%s", word, *rest ? ": " : "",
				 rest);
	else
		return !*word;
	return true;
}

static void refuse_order(struct supervisor *s, const char *line)
{
	AUTO_FREE char *message = xasprintf(
		"the monitor wrote \"%.60s\", not a line with abort, quarantine, allow N or deny N; "
		"send other output to standard error",
		line);

	event_del(monitor->readable);
	fail_run(s, message);
}

/* False when there is nothing more to read. */
static bool read_orders(struct supervisor *s)
{
	struct monitor *m = monitor;
	ssize_t n = read(m->output, m->orders + m->len, sizeof(m->orders) - m->len);
	char *line = m->orders, *end, *newline;

	if (n < 0)
		return false;
	if (n == 0) {
		event_del(m->readable);
		m->orders[m->len++] = '\n'; /* its last line may lack one */
	}
	end = m->orders + m->len + n;
	for (; (newline = memchr(line, '\n', (size_t)(end - line))); line = newline + 1) {
		char *rest = line, *word;

		*newline = '\0';
		word = strsep(&rest, " ");
		if (!run_order(s, word, rest ?: ""))
			refuse_order(s, word);
	}
	m->len = (size_t)(end - line);
	memmove(m->orders, line, m->len);
	if (m->len == sizeof(m->orders)) {
		m->len = 0;
		refuse_order(s, m->orders);
	}
	return n > 0;
}

static void on_readable(int fd, short what, void *arg)
{
	read_orders(arg);
}

static int reap(struct monitor *m)
{
	int status;

	kill(-m->pid, SIGKILL);
	status = subprocess_wait(m->pid);
	m->pid = 0;
	return status;
}

/* The run fails if the monitor fails, or if it exits while the agent still runs. */
static void on_exited(int fd, short what, void *arg)
{
	struct supervisor *s = arg;
	struct monitor *m = monitor;
	int status = reap(m);
	struct error why;

	for (int i = 0; i < LAST_READS_MAX && read_orders(s); i++)
		continue;
	event_del(m->readable);
	close_input(m);
	quarantine_monitor_lost();
	if (what & EV_TIMEOUT)
		(void)fail(&why, 0, "the monitor did not exit in time (monitor.timeout)");
	else
		(void)fail(&why, 0, "the monitor ended with status %d%s%s",
			   WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status),
			   supervisor_phase(s) == PHASE_RUNNING ? " while the agent ran" : "",
			   supervisor_plan(s)->policy->files.live ?
				   "; with files.live, it starts in /" :
				   "");
	if (!supervisor_paused(s) && (status != 0 || supervisor_phase(s) == PHASE_RUNNING))
		fail_run(s, why.text);
	supervisor_arrived(s, AWAIT_MONITOR);
}

/* In a live workspace, a script or a library that it finds by a relative path is the agent's. */
static int start_process(struct monitor *m, const struct launch_plan *plan, struct error *err)
{
	char *argv[] = { "/bin/sh", "-c", plan->policy->monitor.command, NULL };
	AUTO_CLOSE int its_input = -1, its_output = -1;
	int ends[2];

	m->record = openat(plan->run.fd, RECORD_FILE, O_RDONLY | O_CLOEXEC);
	if (m->record < 0 || pipe2(ends, O_CLOEXEC) < 0)
		return -1;
	its_input = ends[0];
	m->input = ends[1];
	if (pipe2(ends, O_CLOEXEC) < 0)
		return -1;
	m->output = ends[0];
	its_output = ends[1];
	if (set_nonblocking(m->input) < 0 || set_nonblocking(m->output) < 0)
		return -1;
	m->pid = subprocess_start(
		&(struct subprocess){ .argv = argv,
				      .dir = plan->policy->files.live ? "/" : NULL,
				      .new_session = true,
				      .death_signal = SIGKILL,
				      SUBPROCESS_FDS(its_input, its_output, STDERR_FILENO) },
		err);
	if (m->pid < 0)
		return -1;
	return m->pidfd = (int)syscall(SYS_pidfd_open, m->pid, 0);
}

static int ready(struct supervisor *s, struct error *err)
{
	struct monitor *m;

	if (!supervisor_plan(s)->policy->monitor.command)
		return 0;
	monitor = m = xmalloc(sizeof(*m));
	*m = (struct monitor){ .pidfd = -1, .record = -1, .input = -1, .output = -1 };
	if (start_process(m, supervisor_plan(s), err) < 0)
		return fail_errno(err, "cannot start the monitor");
	supervisor_await(s, AWAIT_MONITOR);
	m->writable = supervisor_watch(s, m->input, EV_WRITE, on_writable, s);
	m->readable = supervisor_watch(s, m->output, EV_READ | EV_PERSIST, on_readable, s);
	m->exited = supervisor_watch(s, m->pidfd, EV_READ, on_exited, s);
	return 0;
}

/* After the last event, its input ends, and it has until its time-out to give orders and exit. */
static void on_notice(struct supervisor *s, enum notice notice)
{
	struct monitor *m = monitor;

	if (notice == NOTICE_LAST_EVENT && m && m->exited && m->pid && !m->finishing) {
		m->finishing = true;
		supervisor_arm(m->exited, supervisor_plan(s)->policy->monitor.timeout_ms);
	}
	if (notice == NOTICE_LAST_EVENT || notice == NOTICE_RECORD_GREW)
		feed();
}

static void stop(struct supervisor *s)
{
	AUTO_FREE struct monitor *m = take_ptr(monitor);

	if (!m)
		return;
	if (m->pid > 0)
		reap(m);
	if (m->exited) {
		event_free(m->writable);
		event_free(m->readable);
		event_free(m->exited);
	}
	close_fd(&m->pidfd);
	close_fd(&m->record);
	close_fd(&m->input);
	close_fd(&m->output);
}

const struct supervisor_part monitor_part = { .ready = ready, .notice = on_notice, .stop = stop };
