#include "router/relay/datagrams.h"

#include <string.h>
#include <sys/queue.h>
#include <sys/socket.h>

#include "base/alloc.h"
#include "router/router.h"

struct queued {
	STAILQ_ENTRY(queued) link;
	size_t len;
	uint8_t bytes[];
};

struct datagrams {
	int inject, upstream;
	struct capture_packet first; /* answers are addressed from it */
	datagrams_done *done;
	void *arg;

	STAILQ_HEAD(, queued) queue;
	struct event *readable, *timer;
	bool winding_down;
	const char *error;
	uint64_t bytes_up, bytes_down;
	TAILQ_ENTRY(datagrams) link;
};

static TAILQ_HEAD(, datagrams) by_silence = TAILQ_HEAD_INITIALIZER(by_silence);
static size_t count, queued_bytes;

static void on_timer(int fd, short what, void *arg)
{
	struct datagrams *d = arg;

	d->done(d->error, d->arg);
}

/* Only the agent keeps a flow alive. */
static void touch(struct datagrams *d)
{
	TAILQ_REMOVE(&by_silence, d, link);
	TAILQ_INSERT_TAIL(&by_silence, d, link);
	router_timer_set(d->timer, d->winding_down ? 0 : DATAGRAMS_IDLE_MS);
}

/* An ICMP error from upstream is passed on, and the flow goes on: the server may yet start. */
static void pass_error(struct datagrams *d, int error)
{
	if (error == EAGAIN || error == ENOBUFS || error == EMSGSIZE)
		return;
	d->error = strerror(error);
	(void)!(error == ECONNREFUSED ? capture_refuse : capture_unreachable)(d->inject, &d->first);
}

static void send_up(struct datagrams *d, const void *bytes, size_t len)
{
	if (send(d->upstream, bytes, len, 0) < 0) {
		pass_error(d, errno);
		return;
	}
	d->bytes_up += len;
	router_note_traffic(len, 0);
}

static void on_readable(int fd, short what, void *arg)
{
	static uint8_t bytes[UINT16_MAX];
	struct datagrams *d = arg;

	for (int i = 0; i < ROUTER_TURN_MAX; i++) {
		ssize_t n = recv(fd, bytes, sizeof(bytes), 0);

		if (n < 0) {
			pass_error(d, errno);
			return;
		}
		if (capture_reply(d->inject, &d->first, bytes, (size_t)n) == 0) {
			d->bytes_down += (size_t)n;
			router_note_traffic(0, (size_t)n);
		}
	}
}

void datagrams_put(struct datagrams *d, struct cursor payload)
{
	size_t len = cursor_left(&payload);
	struct queued *queued;

	touch(d);
	if (d->upstream >= 0) {
		send_up(d, payload.at, len);
	} else if (queued_bytes + sizeof(*queued) + len <= DATAGRAMS_QUEUED_MAX) {
		queued = xmalloc(sizeof(*queued) + len);
		queued->len = len;
		memcpy(queued->bytes, payload.at, len);
		queued_bytes += sizeof(*queued) + len;
		STAILQ_INSERT_TAIL(&d->queue, queued, link);
	}
}

struct datagrams *datagrams_new(int inject_fd, const struct capture_packet *first,
				datagrams_done *done, void *arg)
{
	struct datagrams *d = xmalloc(sizeof(*d)), *oldest = TAILQ_FIRST(&by_silence);

	if (count == DATAGRAMS_FLOWS_MAX)
		oldest->done("displaced by a newer flow", oldest->arg);
	*d = (struct datagrams){
		.inject = inject_fd,
		.upstream = -1,
		.first = *first,
		.done = done,
		.arg = arg,
		.timer = router_timer(on_timer, d),
	};
	STAILQ_INIT(&d->queue);
	TAILQ_INSERT_TAIL(&by_silence, d, link);
	count++;
	datagrams_put(d, first->payload);
	return d;
}

static void empty_queue(struct datagrams *d, bool send)
{
	struct queued *queued;

	while ((queued = STAILQ_FIRST(&d->queue))) {
		if (send)
			send_up(d, queued->bytes, queued->len);
		STAILQ_REMOVE_HEAD(&d->queue, link);
		queued_bytes -= sizeof(*queued) + queued->len;
		free(queued);
	}
}

void datagrams_open(struct datagrams *d, int fd)
{
	d->upstream = fd;
	d->readable = router_watch(fd, EV_READ | EV_PERSIST, on_readable, d);
	empty_queue(d, true);
	touch(d);
}

void datagrams_wind_down(struct datagrams *d)
{
	d->winding_down = true;
	if (d->upstream >= 0)
		touch(d);
}

uint64_t datagrams_bytes_up(const struct datagrams *d)
{
	return d->bytes_up;
}

uint64_t datagrams_bytes_down(const struct datagrams *d)
{
	return d->bytes_down;
}

void datagrams_free(struct datagrams *d)
{
	if (!d)
		return;
	empty_queue(d, false);
	router_unwatch(&d->readable);
	router_unwatch(&d->timer);
	close_fd(&d->upstream);
	TAILQ_REMOVE(&by_silence, d, link);
	count--;
	free(d);
}
