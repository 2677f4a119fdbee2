#include "launcher/streams/streams.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/io.h"
#include "launcher/streams/console.h"
#include "launcher/streams/pump.h"
#include "launcher/streams/terminal.h"

enum { N_STREAMS = 3 };

struct stream {
	int child; /* the agent's pipe end, or a STREAM_ value */
	int inner; /* ours, until the pump takes it; -1 if this stream needs no pump */
	struct pump *pump;
};

struct streams {
	struct stream stream[N_STREAMS];
	const int *copies;
	bool interactive;
	bool shared_output;  /* descriptor 2 is whatever descriptor 1 is */
	bool seekable_input; /* then we keep the agent's end, to see what it left in the pipe */
	int drained;	     /* eventfd */
	int overflowed;	     /* eventfd, if there is a limit */
	uint64_t output_max;
	atomic_int undrained;
	atomic_int output_error;
	_Atomic uint64_t input_bytes, output_bytes, last_output;
};

/* A STREAM_ value stays as it is. */
static void close_child_end(struct stream *stream)
{
	if (stream->child >= 0)
		close_fd(&stream->child);
}

static bool is_null(const struct stat *st)
{
	return S_ISCHR(st->st_mode) && st->st_rdev == makedev(1, 3);
}

static int make_pipe(struct stream *stream, int n, const struct streams_options *options,
		     struct error *err)
{
	int ends[2];

	if (pipe2(ends, O_CLOEXEC) < 0)
		return fail_errno(err, "cannot make a pipe for the agent");
	stream->child = ends[n != STDIN_FILENO];
	stream->inner = ends[n == STDIN_FILENO];
	if (options->owner && account_give(options->owner, stream->child) < 0)
		return fail_errno(err, "cannot give a pipe to the sandbox's user");
	return 0;
}

static int choose_streams(struct streams *streams, const struct streams_options *options,
			  struct error *err)
{
	struct stat st[N_STREAMS];
	int r = 0;

	for (int n = 0; n < N_STREAMS; n++)
		if (fstat(n, &st[n]) < 0)
			return fail_errno(err, "cannot examine descriptor %d", n);
	streams->interactive = terminal_is(STDOUT_FILENO) && terminal_in_foreground();
	streams->seekable_input = S_ISREG(st[0].st_mode) && lseek(STDIN_FILENO, 0, SEEK_CUR) >= 0;
	/* Two pipes could not keep the order in which the agent wrote to the one file. */
	streams->shared_output = (st[1].st_dev == st[2].st_dev && st[1].st_ino == st[2].st_ino) ||
				 (streams->interactive && terminal_is(STDERR_FILENO));
	if (options->outputs != OUTPUTS_AS_OURS) {
		streams->interactive = false;
		streams->shared_output = options->outputs == OUTPUTS_JOINED;
	}
	streams->copies = options->copies;

	for (int n = 0; r == 0 && n < (streams->shared_output ? 2 : N_STREAMS); n++) {
		bool counted = n != STDIN_FILENO && options->count_discarded;

		if (streams->interactive && n != STDERR_FILENO)
			streams->stream[n].child = STREAM_TERMINAL;
		else if (counted || !is_null(&st[n]))
			r = make_pipe(&streams->stream[n], n, options, err);
	}
	return r;
}

int streams_open(const struct streams_options *options, struct streams **out, struct error *err)
{
	struct streams *streams = xmalloc(sizeof(*streams));
	int r;

	*streams = (struct streams){ .drained = -1, .overflowed = -1, .output_max = UINT64_MAX };
	for (int n = 0; n < N_STREAMS; n++)
		streams->stream[n] = (struct stream){ .child = STREAM_NULL, .inner = -1 };
	r = choose_streams(streams, options, err);
	if (r < 0)
		streams_close(streams);
	else
		*out = streams;
	return r;
}

bool streams_interactive(const struct streams *streams)
{
	return streams->interactive;
}

bool streams_joined(const struct streams *streams)
{
	return streams->shared_output;
}

int streams_child_fd(const struct streams *streams, int n)
{
	return streams->stream[n == STDERR_FILENO && streams->shared_output ? 1 : n].child;
}

int streams_attach(struct streams *streams, int master, struct error *err)
{
	int r = terminal_attach(master, err);

	for (int n = STDIN_FILENO; r == 0 && n <= STDOUT_FILENO; n++) {
		streams->stream[n].inner = fcntl(master, F_DUPFD_CLOEXEC, 0);
		if (streams->stream[n].inner < 0)
			r = fail_errno(err, "cannot duplicate the sandbox's terminal");
	}
	return r;
}

static bool claim_keyboard(void *arg)
{
	(void)arg;
	return terminal_claim();
}

static void filter_keys(const char *bytes, size_t size, struct buf *out)
{
	console_filter_keys(bytes, size, out);
	terminal_watch_input(buf_str(out), out->len);
}

static bool screen_is_free(void *arg)
{
	return console_takes_output();
}

static void wake_terminal_pumps(void *arg)
{
	struct streams *streams = arg;

	for (int n = STDIN_FILENO; n <= STDOUT_FILENO; n++)
		pump_wake(streams->stream[n].pump);
}

static void copy(struct streams *streams, int n, const char *bytes, size_t size)
{
	if (streams->copies && write_all(streams->copies[n], bytes, size) < 0)
		streams->output_error = errno;
}

static void copy_output(void *arg, const char *bytes, size_t size)
{
	copy(arg, STDOUT_FILENO, bytes, size);
}

static void copy_errors(void *arg, const char *bytes, size_t size)
{
	copy(arg, STDERR_FILENO, bytes, size);
}

static void count_input(void *arg, const char *bytes, size_t size)
{
	struct streams *streams = arg;

	copy(streams, STDIN_FILENO, bytes, size);
	streams->input_bytes += size;
}

static size_t admit_output(void *arg, size_t size)
{
	struct streams *streams = arg;
	uint64_t before = atomic_fetch_add(&streams->output_bytes, size);
	uint64_t room = streams->output_max - MIN(before, streams->output_max);

	streams->last_output = clock_now_ms();
	if (size <= room)
		return size;
	(void)eventfd_write(streams->overflowed, 1);
	return (size_t)room;
}

int streams_limit_output(struct streams *streams, uint64_t max)
{
	streams->output_max = max;
	return streams->overflowed = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
}

static void output_done(void *arg, int error)
{
	struct streams *streams = arg;

	if (error)
		streams->output_error = error;
	if (atomic_fetch_sub(&streams->undrained, 1) == 1)
		(void)eventfd_write(streams->drained, 1);
}

/* If the caller's terminal has hung up, closing the master passes that on to the agent. */
static void screen_done(void *arg, int error)
{
	terminal_detach();
	output_done(arg, error == EIO ? 0 : error);
}

static int start_pump(struct streams *streams, int n, struct error *err)
{
	struct stream *stream = &streams->stream[n];
	struct pump_hooks hooks = { .arg = streams };
	bool pty = stream->child == STREAM_TERMINAL;

	if (n == STDIN_FILENO) {
		hooks.may_read = pty ? claim_keyboard : NULL;
		hooks.data = pty ? NULL : count_input;
		hooks.filter = pty ? filter_keys : NULL;
	} else {
		hooks.may_read = pty ? screen_is_free : NULL;
		hooks.filter = pty ? console_filter_output : NULL;
		hooks.admit = admit_output;
		hooks.data = n == STDOUT_FILENO ? copy_output : copy_errors;
		hooks.done = pty ? screen_done : output_done;
		streams->undrained++;
	}
	return pump_start(n == STDIN_FILENO ? PUMP_INTO_SANDBOX : PUMP_OUT_OF_SANDBOX, n,
			  take_fd(&stream->inner), &hooks, &stream->pump, err);
}

int streams_start(struct streams *streams, struct error *err)
{
	int r = 0;

	streams->drained = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (streams->drained < 0)
		return fail_errno(err, "cannot make an eventfd");
	/* This call counts as an output, or a quick pump could finish before the next starts. */
	streams->undrained = 1;
	for (int n = 0; r == 0 && n < N_STREAMS; n++) {
		if (n != STDIN_FILENO || !streams->seekable_input)
			close_child_end(&streams->stream[n]);
		if (streams->stream[n].inner >= 0)
			r = start_pump(streams, n, err);
	}
	if (r == 0 && streams->interactive)
		console_attach(wake_terminal_pumps, streams);
	output_done(streams, 0);
	return r;
}

uint64_t streams_last_output(const struct streams *streams)
{
	return streams->last_output;
}

uint64_t streams_output_bytes(const struct streams *streams)
{
	return streams->output_bytes;
}

int streams_output_error(const struct streams *streams)
{
	return streams->output_error;
}

int streams_drained_fd(const struct streams *streams)
{
	return streams->drained;
}

void streams_resize(struct streams *streams)
{
	if (streams->interactive)
		terminal_resize();
}

/* In the background the pump has to poll for `fg`, because a running job gets no signal then. */
static void wake_keyboard(struct streams *streams)
{
	if (streams->stream[STDIN_FILENO].pump)
		pump_wake(streams->stream[STDIN_FILENO].pump);
}

void streams_continued(struct streams *streams)
{
	if (!streams->interactive)
		return;
	terminal_continued();
	wake_keyboard(streams);
}

bool streams_take_suspend_key(struct streams *streams)
{
	return streams->interactive && terminal_take_suspend_key();
}

void streams_suspend(struct streams *streams, bool whole_group)
{
	terminal_suspend(whole_group);
	wake_keyboard(streams);
}

static void rewind_input(struct streams *streams)
{
	struct stream *input = &streams->stream[STDIN_FILENO];
	uint64_t unread = pump_stop(input->pump);
	int in_pipe;

	if (ioctl(input->child, FIONREAD, &in_pipe) == 0)
		unread += (uint64_t)in_pipe;
	/* The agent can write into its own input, and must not move us back past where we began. */
	if (unread > streams->input_bytes)
		unread = streams->input_bytes;
	(void)lseek(STDIN_FILENO, -(off_t)unread, SEEK_CUR);
}

void streams_close(struct streams *streams)
{
	if (!streams)
		return;
	console_attach(NULL, NULL);
	if (streams->seekable_input && streams->stream[STDIN_FILENO].pump)
		rewind_input(streams);
	for (int n = 0; n < N_STREAMS; n++) {
		pump_free(streams->stream[n].pump);
		close_child_end(&streams->stream[n]);
		close_fd(&streams->stream[n].inner);
	}
	if (streams->interactive)
		terminal_detach();
	close_fd(&streams->drained);
	close_fd(&streams->overflowed);
	free(streams);
}
