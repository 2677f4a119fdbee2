#include "docker/engine.h"

#include <pthread.h>
#include <signal.h>
#include <sodium.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/mman.h>

#include "base/alloc.h"
#include "base/io.h"
#include "base/subprocess.h"
#include "base/text.h"

#define STACK_SIZE (1 << 20)
#define OUTPUT_MAX (64 << 20)
#define WARNINGS_MAX 100
#define NS_PER_SECOND 1000000000

struct engine engine = { .state = STATE_INIT };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

void engine_lock(void)
{
	const int saved = errno;

	pthread_mutex_lock(&lock);
	errno = saved;
}

void engine_unlock(void)
{
	pthread_mutex_unlock(&lock);
}

struct task {
	void (*run)(void *arg);
	void *arg;
};

static void *run_task(void *arg)
{
	AUTO_FREE struct task *task = arg;

	engine_lock();
	task->run(task->arg);
	engine_unlock();
	return NULL;
}

int engine_thread(void (*run)(void *arg), void *arg, struct error *err)
{
	struct task *task = xmalloc(sizeof(*task));
	pthread_attr_t attributes;
	pthread_t thread;
	int r;

	*task = (struct task){ run, arg };
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, STACK_SIZE);
	pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
	r = pthread_create(&thread, &attributes, run_task, task);
	pthread_attr_destroy(&attributes);
	if (r == 0)
		return 0;
	free(task);
	return fail(err, r, "cannot start a thread: %s", strerror(r));
}

struct waiter {
	LIST_ENTRY(waiter) link;
	int fd;
	bool woken;
};

int engine_poll(struct waiters *waiters, struct pollfd *fds, size_t n, int timeout_ms)
{
	struct waiter self = { .fd = eventfd(0, EFD_CLOEXEC) };
	struct pollfd all[ENGINE_POLL_MAX + 1] = { { self.fd, POLLIN, 0 } };
	int ready;

	for (size_t i = 0; i < n; i++)
		all[i + 1] = (struct pollfd){ fds[i].fd, fds[i].events, 0 };
	LIST_INSERT_HEAD(waiters, &self, link);
	/* With no descriptor to spare, the caller looks again after a moment. */
	ready = UNLOCKED(poll(all, n + 1, self.fd < 0 ? 10 : timeout_ms));
	if (!self.woken)
		LIST_REMOVE(&self, link);
	if (self.fd >= 0)
		close(self.fd);
	memcpy(fds, all + 1, n * sizeof(*fds));
	return ready || self.woken || self.fd < 0 ? 0 : -ETIMEDOUT;
}

int engine_wait(struct waiters *waiters, int client, int timeout_ms)
{
	struct pollfd gone = { client, 0, 0 };
	const int r = engine_poll(waiters, &gone, 1, timeout_ms);

	return gone.revents ? -EPIPE : r;
}

void engine_wake(struct waiters *waiters)
{
	struct waiter *waiter;

	LIST_FOREACH(waiter, waiters, link) {
		waiter->woken = true;
		(void)eventfd_write(waiter->fd, 1);
	}
	LIST_INIT(waiters);
}

static int explain(int errors, struct error *err)
{
	char text[ERROR_TEXT_MAX];
	ssize_t len = pread(errors, text, sizeof(text) - 1, 0);

	while (len > 0 && text[len - 1] == '\n')
		len--;
	if (len <= 0)
		return fail(err, EIO, "agentrun ended without an answer");
	text[len] = '\0';
	return fail(err, EIO, "%s", text_after(text, "agentrun: ") ?: text);
}

int engine_call(const char *const *arguments, struct buf *output, struct error *err)
{
	AUTO_CLOSE int out = memfd_create("output", MFD_CLOEXEC);
	AUTO_CLOSE int errors = memfd_create("errors", MFD_CLOEXEC);
	AUTO_STRV struct strv argv = { 0 };
	pid_t pid;

	if (out < 0 || errors < 0)
		return fail_errno(err, "cannot prepare to execute %s", engine.program);
	strv_push(&argv, engine.program);
	while (*arguments)
		strv_push(&argv, *arguments++);

	const struct subprocess how = { .argv = argv.v,
					.death_signal = SIGTERM,
					.new_session = true,
					SUBPROCESS_FDS(DEV_NULL, out, errors) };
	if ((pid = UNLOCKED(subprocess_start(&how, err))) < 0)
		return pid;
	if (UNLOCKED(subprocess_wait(pid)) != 0)
		return explain(errors, err);
	if (output && (lseek(out, 0, SEEK_SET) < 0 || read_all(out, OUTPUT_MAX, output) < 0))
		return fail_errno(err, "cannot read agentrun's answer");
	return 0;
}

void engine_warn(const char *format, ...)
{
	static struct strv said;
	AUTO_FREE char *text = NULL;
	va_list args;

	va_start(args, format);
	text = xvasprintf(format, args);
	va_end(args);
	if (engine.quiet || said.n >= WARNINGS_MAX || strv_contains(&said, text))
		return;
	strv_push(&said, text);
	say("warning: %s", text);
}

void engine_new_id(char id[static ID_LEN + 1])
{
	unsigned char bytes[ID_LEN / 2];

	randombytes_buf(bytes, sizeof(bytes));
	sodium_bin2hex(id, ID_LEN + 1, bytes, sizeof(bytes));
}

int64_t engine_now(void)
{
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	return (int64_t)now.tv_sec * NS_PER_SECOND + now.tv_nsec;
}

const char *engine_time_text(char out[static TIME_TEXT_MAX], int64_t ns)
{
	const time_t seconds = ns / NS_PER_SECOND;
	struct tm parts;
	size_t len;

	if (ns == 0)
		return "0001-01-01T00:00:00Z";
	len = strftime(out, TIME_TEXT_MAX, "%FT%T", gmtime_r(&seconds, &parts));
	(void)snprintf(out + len, TIME_TEXT_MAX - len, ".%09dZ", (int)(ns % NS_PER_SECOND));
	return out;
}
