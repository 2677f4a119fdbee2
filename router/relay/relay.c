/*
 * Each socket has one edge-triggered event for its whole life. Back-pressure then needs no calls
 * to epoll, and a reset is noticed even on a socket that is not being read.
 */
#include "router/relay/relay.h"

#include <linux/sockios.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "router/relay/stream.h"
#include "router/router.h"

/* No event says that a send queue has emptied, so a relay that is ending looks this often. */
#define DRAIN_POLL_MS 10

struct relay {
	struct stream_socket agent, upstream;
	struct stream up, down;
	struct event *agent_event, *upstream_event, *timer;
	relay_done *done;
	void *arg;

	struct tickets tickets;
	bool waiting; /* the agent spoke last */
	bool winding_down, clean;
	uint64_t drain_until_ms;
};

static bool queue_empty(const struct stream_socket *socket, unsigned long which)
{
	int queued = 0;

	return socket->error || ioctl(socket->fd, which, &queued) < 0 || queued == 0;
}

/* A reset discards the send queue, so it waits until the peer has what came before it. */
static void pass_reset_on(struct relay *relay, const struct stream *last, bool moved)
{
	uint64_t now = clock_now_ms();

	if (moved || !relay->drain_until_ms)
		relay->drain_until_ms = now + RELAY_DRAIN_MS;
	if ((last->ended && queue_empty(last->to, SIOCOUTQ)) || now >= relay->drain_until_ms)
		relay->done(last == &relay->up ? "reset by the agent" : "reset by the server", NULL,
			    relay->arg);
	else
		router_timer_set(relay->timer, DRAIN_POLL_MS);
}

/* May free the relay. */
static void end_if_over(struct relay *relay, bool moved)
{
	const struct name_check *name_check = relay->up.name_check;

	if (name_check && name_check->state == NAME_CHECK_REFUSED) {
		relay->done(name_check->reason, name_check, relay->arg);
	} else if (relay->upstream.error) {
		pass_reset_on(relay, &relay->down, moved);
	} else if (relay->agent.error) {
		pass_reset_on(relay, &relay->up, moved);
	} else if (relay->up.ended && (relay->down.ended || relay->winding_down)) {
		relay->clean = relay->down.ended || queue_empty(&relay->upstream, SIOCOUTQNSD);
		if (relay->clean)
			relay->done(NULL, NULL, relay->arg);
		else
			router_timer_set(relay->timer, DRAIN_POLL_MS);
	}
}

/* A socket that was not read to the end has had no call on which to report an error. */
static void look_for_error(struct stream_socket *socket)
{
	socklen_t len = sizeof(socket->error);

	if (socket->readable && !socket->error)
		getsockopt(socket->fd, SOL_SOCKET, SO_ERROR, &socket->error, &len);
}

static void on_event(int fd, short what, void *arg)
{
	struct relay *relay = arg;
	struct stream_socket *socket = fd == relay->agent.fd ? &relay->agent : &relay->upstream;
	uint64_t up = relay->up.bytes, down = relay->down.bytes;
	bool more;

	socket->readable |= (what & EV_READ) != 0;
	socket->writable |= (what & EV_WRITE) != 0;
	relay->up.quota = up + MIN(router_upload_left(), UINT64_MAX - up);
	more = stream_pump(&relay->down);
	more |= stream_pump(&relay->up);

	up = relay->up.bytes - up;
	down = relay->down.bytes - down;
	if (up || down)
		router_note_traffic(up, down);
	if (up || down || relay->down.ended)
		router_note_waiting(&relay->waiting,
				    (up || tickets_only(&relay->tickets)) && !relay->down.ended);

	if (what & EV_READ)
		look_for_error(socket);
	if (more)
		router_timer_set(relay->timer, 0);
	else
		end_if_over(relay, up || down);
}

static struct event *watch(struct relay *relay, int fd)
{
	static const int on = 1;

	/* The sender has already chosen how to batch its writes. */
	setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
	/* An urgent byte stays in the stream, where the name check sees it. */
	setsockopt(fd, SOL_SOCKET, SO_OOBINLINE, &on, sizeof(on));
	return router_watch(fd, EV_READ | EV_WRITE | EV_ET | EV_PERSIST, on_event, relay);
}

struct relay *relay_start(int agent_fd, int upstream_fd, struct name_check *name_check,
			  relay_done *done, void *arg)
{
	struct relay *relay = xmalloc(sizeof(*relay));

	*relay = (struct relay){
		.agent = { .fd = agent_fd, .writable = true },
		.upstream = { .fd = upstream_fd, .writable = true },
		.up = { .from = &relay->agent,
			.to = &relay->upstream,
			.name_check = name_check,
			.tickets = &relay->tickets,
			.side = TICKETS_CLIENT },
		.down = { .from = &relay->upstream,
			  .to = &relay->agent,
			  .tickets = &relay->tickets,
			  .side = TICKETS_SERVER,
			  .quota = UINT64_MAX },
		.agent_event = watch(relay, agent_fd),
		.upstream_event = watch(relay, upstream_fd),
		.timer = router_timer(on_event, relay),
		.done = done,
		.arg = arg,
	};
	return relay;
}

void relay_watch(struct relay *relay, const struct target *target)
{
	relay->up.watched = target;
}

void relay_wind_down(struct relay *relay)
{
	relay->winding_down = true;
	router_timer_set(relay->timer, 0);
}

uint64_t relay_bytes_up(const struct relay *relay)
{
	return relay->up.bytes;
}

uint64_t relay_bytes_down(const struct relay *relay)
{
	return relay->down.bytes;
}

void relay_reset_socket(int fd)
{
	static const struct linger at_once = { .l_onoff = 1, .l_linger = 0 };

	setsockopt(fd, SOL_SOCKET, SO_LINGER, &at_once, sizeof(at_once));
	close(fd);
}

void relay_free(struct relay *relay)
{
	if (!relay)
		return;
	router_note_waiting(&relay->waiting, false);
	event_free(relay->agent_event);
	event_free(relay->upstream_event);
	event_free(relay->timer);
	stream_release(&relay->up);
	stream_release(&relay->down);
	if (relay->clean) {
		close(relay->agent.fd);
		close(relay->upstream.fd);
	} else {
		relay_reset_socket(relay->agent.fd);
		relay_reset_socket(relay->upstream.fd);
	}
	free(relay);
}
