/* The output of what a finished job left running: unread, it would block or raise SIGPIPE. */
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/io.h"
#include "launcher/control/control.h"

#define SINKS_MAX 1024

struct sink {
	struct event *readable;
	LIST_ENTRY(sink) link;
};

static LIST_HEAD(, sink) sinks;
static size_t n_sinks;

static void release(struct sink *sink)
{
	close(event_get_fd(sink->readable));
	event_free(sink->readable);
	LIST_REMOVE(sink, link);
	free(sink);
	n_sinks--;
}

static void on_readable(int fd, short what, void *arg)
{
	static char bytes[65536];
	ssize_t n = read(fd, bytes, sizeof(bytes));

	if (n == 0 || (n < 0 && errno != EAGAIN))
		release(arg);
}

static int on_request(const struct request *request, struct error *err)
{
	for (size_t i = 0; i < request->msg->n_fds && n_sinks < SINKS_MAX; i++) {
		int *fd = &request->msg->fds[i];
		struct sink *sink;
		struct stat st;

		if (fstat(*fd, &st) < 0 || !S_ISFIFO(st.st_mode) || set_nonblocking(*fd) < 0)
			return fail(err, EINVAL, "only a pipe can be discarded from");
		sink = xmalloc(sizeof(*sink));
		sink->readable = supervisor_watch(request->s, take_fd(fd), EV_READ | EV_PERSIST,
						  on_readable, sink);
		LIST_INSERT_HEAD(&sinks, sink, link);
		n_sinks++;
	}
	return 0;
}

static void stop(struct supervisor *s)
{
	for (struct sink *sink = LIST_FIRST(&sinks), *next; sink; sink = next) {
		next = LIST_NEXT(sink, link);
		release(sink);
	}
}

static const struct request_kind requests[] = { { "discard", 0, 1, 2, on_request }, { 0 } };
const struct supervisor_part discard_part = { .requests = requests, .stop = stop };
