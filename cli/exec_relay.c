#include "cli/exec_relay.h"

#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "base/io.h"
#include "cli/exec_notices.h"
#include "launcher/streams/console.h"
#include "launcher/streams/terminal.h"

/* One of the three streams, on its way. It is closed once the job's end of it is -1. */
struct lane {
	int *inner;
	int from, to;
	size_t write_max; /* what `to` takes without blocking, once it polls as writable */
	size_t read_left; /* bounded when the job ends: a background process may write for ever */
	size_t start, end;
	char bytes[65536];
};

static struct lane lanes[3];
static sigset_t watched;
static int output_error;
static bool notice_changed;
static bool on_console; /* the job's terminal is shown on ours, with notices between its bytes */

static void block_signals(void)
{
	static const int wanted[] = { SIGHUP,  SIGINT,	SIGQUIT,  SIGTERM,
				      SIGUSR1, SIGUSR2, SIGWINCH, SIGCONT };
	struct sigaction old;

	sigemptyset(&watched);
	for (size_t i = 0; i < ARRAY_LEN(wanted); i++)
		if (sigaction(wanted[i], NULL, &old) == 0 && old.sa_handler != SIG_IGN)
			sigaddset(&watched, wanted[i]);
	sigprocmask(SIG_BLOCK, &watched, NULL);
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	signal(SIGTTIN, SIG_IGN); /* in the background, the terminal then reads as ended */
}

void relay_prepare(struct agentrun_command *command)
{
	struct winsize size;
	struct stat st[3];

	block_signals();
	for (int n = 0; n < 3; n++)
		if (fstat(n, &st[n]) < 0)
			st[n] = (struct stat){ .st_ino = (ino_t)n };
	if (!S_ISCHR(st[0].st_mode) || st[0].st_rdev != makedev(1, 3))
		command->flags |= AGENTRUN_STDIN;
	/* Two pipes could not keep the order in which the job wrote to the one file. */
	if (st[1].st_dev == st[2].st_dev && st[1].st_ino == st[2].st_ino)
		command->flags |= AGENTRUN_MERGE_OUTPUT;
	if (ioctl(STDIN_FILENO, TIOCGWINSZ, &size) == 0) {
		command->rows = size.ws_row;
		command->columns = size.ws_col;
	}
	for (int n = 0; n < 3; n++)
		lanes[n].write_max = n == 0 || S_ISREG(st[n].st_mode) ? SIZE_MAX : PIPE_BUF;
}

static bool is_open(const struct lane *lane)
{
	return *lane->inner >= 0 && (lane->read_left || lane->start < lane->end);
}

/* Lets the console add to the `size` bytes that have just been read, which leave it room. */
static void add_notice(struct lane *lane, size_t size)
{
	AUTO_BUF struct buf out = { 0 };

	console_filter_output(lane->bytes, size, &out);
	lane->start = 0;
	lane->end = MIN(out.len, sizeof(lane->bytes));
	memcpy(lane->bytes, buf_str(&out), lane->end);
}

static void fill(struct agentrun_job *job, struct lane *lane)
{
	const bool shared = on_console && lane == &lanes[1];
	const size_t room = sizeof(lane->bytes) / (shared ? 2 : 1);
	ssize_t n = read(lane->from, lane->bytes, MIN(room, lane->read_left));

	if (n > 0) {
		lane->start = 0;
		lane->end = (size_t)n;
		lane->read_left -= (size_t)n;
		if (shared)
			add_notice(lane, (size_t)n);
	} else if (n == 0 || errno != EAGAIN || job->over) {
		lane->read_left = 0;
		if (lane == lanes)
			agentrun_job_close_input(job);
	}
}

/* If our reader has gone, the job finds its own pipe broken. */
static void empty(struct lane *lane)
{
	ssize_t n = write(lane->to, lane->bytes + lane->start,
			  MIN(lane->end - lane->start, lane->write_max));

	if (n >= 0) {
		lane->start += (size_t)n;
	} else if (errno != EAGAIN) {
		if (errno != EPIPE && lane != lanes)
			output_error = errno;
		close_fd(lane->inner);
	}
}

static int take_signal(struct agentrun_job *job, int signals, struct error *err)
{
	struct signalfd_siginfo info;

	if (read(signals, &info, sizeof(info)) != sizeof(info))
		return 0;
	if (info.ssi_signo == SIGWINCH)
		terminal_resize();
	else if (info.ssi_signo == SIGCONT)
		terminal_continued();
	else if (job->over)
		return fail(err, EINTR, "a signal came before the job's output was read");
	else
		return agentrun_job_signal(job, (int)info.ssi_signo, as_public(err));
	return 0;
}

static void take_end(struct agentrun_job *job)
{
	(void)agentrun_job_wait(job, -1, NULL, NULL);
	close_fd(lanes[0].inner);
	for (int n = 1; n < 3; n++)
		lanes[n].read_left = MIN(lanes[n].read_left, job_backlog_max(lanes[n].from));
}

static int turn(struct agentrun_job *job, int signals, struct error *err)
{
	struct pollfd news[] = {
		[3] = { signals, POLLIN, 0 }, [4] = { job->over ? -1 : job->connection, POLLIN, 0 }
	};
	const int pause_ms = job->over ? -1 : exec_notices_check();

	if (notice_changed && lanes[1].start == lanes[1].end) {
		notice_changed = false;
		add_notice(&lanes[1], 0);
	}
	for (int n = 0; n < 3; n++) {
		struct lane *lane = &lanes[n];

		if (job->over && is_open(lane) && lane->start == lane->end)
			fill(job, lane);
		news[n] = lane->start < lane->end ? (struct pollfd){ lane->to, POLLOUT, 0 } :
						    (struct pollfd){ lane->from, POLLIN, 0 };
		if (!is_open(lane))
			news[n].fd = -1;
	}
	if (job->over && news[1].fd < 0 && news[2].fd < 0)
		return 1;
	if (poll(news, ARRAY_LEN(news), pause_ms) < 0)
		return errno == EINTR ? 0 : fail_errno(err, "cannot wait for the job");
	for (int n = 0; n < 3; n++) {
		if (news[n].revents && news[n].events == POLLIN)
			fill(job, &lanes[n]);
		else if (news[n].revents)
			empty(&lanes[n]);
	}
	if (news[3].revents)
		return take_signal(job, signals, err);
	if (news[4].revents)
		take_end(job);
	return 0;
}

static void on_notice_changed(void *arg)
{
	notice_changed = true;
}

static void begin_notices(struct agentrun_sandbox *sandbox, const struct agentrun_job *job)
{
	on_console = job->terminal && terminal_is(STDOUT_FILENO);
	if (on_console)
		console_attach(on_notice_changed, NULL);
	if (on_console || isatty(STDERR_FILENO))
		exec_notices_begin(sandbox, on_console);
}

static void end_notices(void)
{
	AUTO_BUF struct buf out = { 0 };

	if (!on_console)
		return;
	console_filter_output(NULL, 0, &out);
	(void)!write_all(STDOUT_FILENO, out.data, out.len);
	console_attach(NULL, NULL);
}

int relay_job(struct agentrun_sandbox *sandbox, struct agentrun_job *job, struct error *err)
{
	AUTO_CLOSE int signals = signalfd(-1, &watched, SFD_CLOEXEC | SFD_NONBLOCK);
	int r = signals < 0 ? fail_errno(err, "cannot watch for signals") : 0;

	for (int n = 0; n < 3; n++) {
		lanes[n].inner = &job->streams[n];
		lanes[n].from = n == 0 ? n : job->streams[n];
		lanes[n].to = n == 0 ? job->streams[n] : n;
		lanes[n].read_left = SIZE_MAX;
	}
	if (r == 0 && job->terminal && isatty(STDIN_FILENO))
		r = terminal_attach(fcntl(job->streams[1], F_DUPFD_CLOEXEC, 0), err);
	begin_notices(sandbox, job);
	while (r == 0)
		r = turn(job, signals, err);
	end_notices();
	terminal_detach();
	if (r > 0 && output_error)
		return fail(err, output_error, "output was lost: %s", strerror(output_error));
	return MIN(r, 0);
}
