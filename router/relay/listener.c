#include "router/relay/flow.h"

#include <errno.h>
#include <sys/socket.h>

#include "router/router.h"

/* Out of descriptors or memory, the socket stays readable: rest rather than spin. */
#define PAUSE_MS 100

static void accept_some(struct listener *listener, int max)
{
	for (int i = 0; i < max; i++) {
		struct sockaddr_storage peer = { 0 };
		struct endpoint from = { 0 };
		socklen_t len = sizeof(peer);
		int fd = accept4(event_get_fd(listener->event), (struct sockaddr *)&peer, &len,
				 SOCK_NONBLOCK | SOCK_CLOEXEC);

		if (fd >= 0) {
			(void)endpoint_from_sockaddr((struct sockaddr *)&peer, &from);
			listener->accepted(listener, fd, &from);
		} else if (errno == EAGAIN) {
			return;
		} else if (errno != ECONNABORTED) {
			event_del(listener->event);
			router_timer_set(listener->pause, PAUSE_MS);
			return;
		}
	}
}

static void on_readable(int fd, short what, void *arg)
{
	accept_some(arg, ROUTER_TURN_MAX);
}

static void on_pause_end(int fd, short what, void *arg)
{
	struct listener *listener = arg;

	if (event_add(listener->event, NULL) < 0)
		router_timer_set(listener->pause, PAUSE_MS);
}

void listener_start(struct listener *listener, int fd)
{
	listener->event = router_watch(fd, EV_READ | EV_PERSIST, on_readable, listener);
	listener->pause = router_timer(on_pause_end, listener);
}

void listener_stop(struct listener *listener)
{
	accept_some(listener, ROUTER_LAST_TURN_MAX);
	router_unwatch(&listener->event);
	router_unwatch(&listener->pause);
}
