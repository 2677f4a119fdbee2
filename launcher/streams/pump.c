/*
 * The thread blocks every signal. The supervisor's own thread so gets all that are sent to the
 * process, and the ones that I/O raises turn into errors: EPIPE for SIGPIPE, EFBIG for SIGXFSZ, and
 * EIO for SIGTTIN, which would otherwise stop a background job, timers and all.
 */
#include "launcher/streams/pump.h"

#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/eventfd.h>

#include "base/alloc.h"
#include "base/io.h"
#include "base/subprocess.h"

enum {
	CHUNK_BYTES = 64 * 1024,  /* a full pipe */
	STACK_BYTES = 128 * 1024, /* the least that arm64 accepts */
	RETRY_MS = 100,
};

struct pump {
	int from, to, inner;
	int wake; /* eventfd */
	pthread_t thread;
	bool joined;
	atomic_bool stopping, woken;
	atomic_int owners;    /* the thread and its starter */
	pthread_mutex_t lock; /* held while a hook runs */
	struct pump_hooks hooks;
	size_t unwritten;
	int read_error; /* of what the agent wrote */
	char *chunk;
	struct buf filtered;
};

static void release(struct pump *pump)
{
	if (atomic_fetch_sub(&pump->owners, 1) > 1)
		return;
	close(pump->wake);
	free(pump->chunk);
	buf_free(&pump->filtered);
	free(pump);
}

/*
 * Waits for events on the source or the destination. Returns 1 when one of them has come, 0
 * after a wake-up or time-out, and -1 when the pump is to stop or the reader has gone.
 */
static int await(struct pump *pump, short from_events, short to_events, int timeout_ms)
{
	struct pollfd fds[] = {
		{ .fd = pump->wake, .events = POLLIN },
		{ .fd = from_events ? pump->from : -1, .events = from_events },
		{ .fd = pump->to, .events = to_events },
	};
	eventfd_t count;

	if (poll(fds, ARRAY_LEN(fds), timeout_ms) < 0)
		return errno == EINTR ? 0 : -1;
	if (fds[0].revents)
		(void)eventfd_read(pump->wake, &count);
	if (pump->stopping || fds[2].revents & (POLLERR | POLLHUP | POLLNVAL))
		return -1;
	return !fds[0].revents && (fds[1].revents || fds[2].revents);
}

static bool may_read(struct pump *pump)
{
	bool may;

	pthread_mutex_lock(&pump->lock);
	may = !pump->hooks.may_read || pump->hooks.may_read(pump->hooks.arg);
	pthread_mutex_unlock(&pump->lock);
	return may;
}

static bool reading_from_background(const struct pump *pump)
{
	pid_t foreground = pump->from == pump->inner ? -1 : tcgetpgrp(pump->from);

	return foreground >= 0 && foreground != getpgrp();
}

/* Returns the chunk's size, 0 after pump_wake(), or -1 when there will be no more. */
static ssize_t read_chunk(struct pump *pump)
{
	for (bool rest = false;;) {
		ssize_t size;
		int ready;

		if (pump->stopping)
			return -1;
		if (atomic_exchange(&pump->woken, false))
			return 0;
		ready = rest || !may_read(pump) ? await(pump, 0, 0, RETRY_MS) :
						  await(pump, POLLIN, 0, -1);
		rest = false;
		if (ready < 0)
			return -1;
		if (!ready)
			continue;
		size = read(pump->from, pump->chunk, CHUNK_BYTES);
		if (size >= 0)
			return size ?: -1;
		if (errno == EAGAIN || errno == EINTR)
			continue;
		/* A pty's master also says EIO, when the last slave has closed. */
		rest = errno == EIO && reading_from_background(pump);
		if (rest)
			continue;
		if (pump->from == pump->inner && errno == EIO && !isatty(pump->from))
			pump->read_error = EIO;
		return -1;
	}
}

/* Returns 0, or an errno; EPIPE also when the pump was stopped. */
static int write_chunk(struct pump *pump, const char *bytes, size_t size)
{
	for (pump->unwritten = size; pump->unwritten;) {
		ssize_t n = write(pump->to, bytes + size - pump->unwritten, pump->unwritten);

		if (n >= 0)
			pump->unwritten -= (size_t)n;
		else if (errno != EAGAIN && errno != EINTR)
			return errno;
		else if (await(pump, 0, POLLOUT, -1) < 0)
			return EPIPE;
	}
	return 0;
}

/* Takes a chunk through the hooks, and writes what comes out. */
static int pass_on(struct pump *pump, const char *bytes, size_t size)
{
	pthread_mutex_lock(&pump->lock);
	if (size && pump->hooks.admit)
		size = pump->hooks.admit(pump->hooks.arg, size);
	if (size && pump->hooks.data)
		pump->hooks.data(pump->hooks.arg, bytes, size);
	if (pump->hooks.filter) {
		buf_truncate(&pump->filtered, 0);
		pump->hooks.filter(bytes, size, &pump->filtered);
		bytes = pump->filtered.data;
		size = pump->filtered.len;
	}
	pthread_mutex_unlock(&pump->lock);
	return write_chunk(pump, bytes, size);
}

static void *run(void *arg)
{
	struct pump *pump = arg;
	int error = 0;

	for (ssize_t size = 0; !error && size >= 0;) {
		size = read_chunk(pump);
		error = size < 0 ? pass_on(pump, NULL, 0) :
				   pass_on(pump, pump->chunk, (size_t)size);
	}
	error = error ?: pump->read_error;
	pthread_mutex_lock(&pump->lock);
	if (pump->hooks.done)
		pump->hooks.done(pump->hooks.arg,
				 error == EPIPE || error == ECONNRESET ? 0 : error);
	pthread_mutex_unlock(&pump->lock);
	close(pump->inner);
	release(pump);
	return NULL;
}

static int start_thread(struct pump *pump)
{
	pthread_attr_t attr;
	sigset_t all, saved;
	int error = pthread_attr_init(&attr);

	if (error)
		return error;
	/* Where a system's minimum is larger, the default size stays. */
	(void)pthread_attr_setstacksize(&attr, STACK_BYTES);
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &saved);
	error = pthread_create(&pump->thread, &attr, run, pump);
	pthread_sigmask(SIG_SETMASK, &saved, NULL);
	pthread_attr_destroy(&attr);
	return error;
}

int pump_start(enum pump_direction direction, int outer, int inner, const struct pump_hooks *hooks,
	       struct pump **out, struct error *err)
{
	struct pump *pump = xmalloc(sizeof(*pump));
	int error;

	*pump = (struct pump){
		.from = direction == PUMP_INTO_SANDBOX ? outer : inner,
		.to = direction == PUMP_INTO_SANDBOX ? inner : outer,
		.inner = inner,
		.wake = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
		.owners = 2,
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.hooks = *hooks,
		.chunk = xmalloc(CHUNK_BYTES),
	};
	if (pump->wake < 0 || set_nonblocking(inner) < 0)
		error = errno;
	else
		error = start_thread(pump);
	if (error) {
		close(inner);
		pump->owners = 1;
		release(pump);
		return fail(err, error, "cannot start relaying a stream: %s",
			    subprocess_strerror(error));
	}
	*out = pump;
	return 0;
}

void pump_wake(struct pump *pump)
{
	pump->woken = true;
	(void)eventfd_write(pump->wake, 1);
}

size_t pump_stop(struct pump *pump)
{
	pump->stopping = true;
	pump_wake(pump);
	if (!pump->joined)
		pthread_join(pump->thread, NULL);
	pump->joined = true;
	return pump->unwritten;
}

void pump_free(struct pump *pump)
{
	if (!pump)
		return;
	pthread_mutex_lock(&pump->lock);
	pump->hooks = (struct pump_hooks){ 0 };
	pthread_mutex_unlock(&pump->lock);
	pump->stopping = true;
	pump_wake(pump);
	if (!pump->joined)
		pthread_detach(pump->thread);
	release(pump);
}
