#include "router/router.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/msg.h"

struct queued {
	STAILQ_ENTRY(queued) link;
	enum router_message type;
	size_t len;
	char payload[];
};

static STAILQ_HEAD(, queued) queue = STAILQ_HEAD_INITIALIZER(queue);
static size_t backlog;
static struct event *writable;

void channel_fail(const char *format, ...)
{
	char text[512];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	if (msg_send(ROUTER_CHANNEL_FD, ROUTER_FAILED, text, strlen(text), NULL, 0) == -EAGAIN)
		dprintf(STDERR_FILENO, "agentrun-router: %s\n", text);
	_exit(EXIT_FAILURE);
}

/* False if the channel is full. */
static bool try_send(enum router_message type, const void *payload, size_t len)
{
	int r = msg_send(ROUTER_CHANNEL_FD, type, payload, len, NULL, 0);

	if (r < 0 && r != -EAGAIN)
		channel_fail("cannot write to the supervisor: %s", strerror(-r));
	return r == 0;
}

static void on_writable(int fd, short what, void *arg)
{
	struct queued *first;

	while ((first = STAILQ_FIRST(&queue))) {
		if (!try_send(first->type, first->payload, first->len))
			return;
		STAILQ_REMOVE_HEAD(&queue, link);
		backlog -= sizeof(*first) + first->len;
		free(first);
	}
	router_unwatch(&writable);
}

void channel_send(enum router_message type, const void *payload, size_t len)
{
	struct queued *queued;

	if (channel_idle() && try_send(type, payload, len))
		return;
	backlog += sizeof(*queued) + len;
	if (backlog > CHANNEL_BACKLOG_MAX)
		channel_fail("events come faster than the supervisor records them");
	queued = xmalloc(sizeof(*queued) + len);
	queued->type = type;
	queued->len = len;
	if (len > 0)
		memcpy(queued->payload, payload, len);
	STAILQ_INSERT_TAIL(&queue, queued, link);
	if (!writable)
		writable =
			router_watch(ROUTER_CHANNEL_FD, EV_WRITE | EV_PERSIST, on_writable, NULL);
}

bool channel_idle(void)
{
	return STAILQ_EMPTY(&queue);
}
