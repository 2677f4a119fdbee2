#include "launcher/links/inbound.h"

#include <string.h>
#include <sys/ioctl.h>
#include <sys/queue.h>
#include <sys/socket.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "launcher/links/outbox.h"
#include "launcher/runtime/init_link.h"
#include "netns/netns.h"
#include "protocol/router.h"

#define CONNECT_TIMEOUT_MS 10000
#define ATTEMPTS_MAX 256

/* The link's address comes first, so that a server does not take its client for a local one. */
static const char *const addresses[] = { NETNS_SANDBOX, "127.0.0.1", "::1" };

struct attempt {
	struct supervisor *s;
	struct inbound_request request;
	uint64_t flow;
	size_t address;
	int outer, inner;
	struct event *connected;
	LIST_ENTRY(attempt) link;
};

struct inbound {
	LIST_HEAD(, attempt) attempts;
	size_t count;
	uint64_t last_flow;
};

static void reset(int *fd)
{
	static const struct linger at_once = { .l_onoff = 1, .l_linger = 0 };

	(void)setsockopt(*fd, SOL_SOCKET, SO_LINGER, &at_once, sizeof(at_once));
	close_fd(fd);
}

static json_t *target_of(const struct attempt *a)
{
	return json_sprintf(NETNS_SANDBOX ":%u", a->request.port);
}

static void drop_inner(struct attempt *a)
{
	if (a->connected)
		event_free(take_ptr(a->connected));
	close_fd(&a->inner);
}

static void finish(struct attempt *a, const char *error)
{
	if (error) {
		supervisor_record(a->s, json_pack("{ss so sI si si ss}", "event", "close", "target",
						  target_of(a), "flow", (json_int_t)a->flow,
						  "bytes_up", 0, "bytes_down", 0, "error", error));
		reset(&a->outer);
	}
	LIST_REMOVE(a, link);
	a->s->inbound->count--;
	drop_inner(a);
	close_fd(&a->outer);
	a->request.done(error, a->request.arg);
	free(a);
}

static void on_socket(int fd, void *arg);

static void try_address(struct attempt *a)
{
	bool v6 = strchr(addresses[a->address], ':');

	init_link_open(a->s->init, v6 ? INIT_OPEN_TCP6 : INIT_OPEN_TCP4, on_socket, a);
}

static void try_next_address(struct attempt *a)
{
	drop_inner(a);
	if (a->request.try_loopback && ++a->address < ARRAY_LEN(addresses))
		try_address(a);
	else
		finish(a, strerror(ECONNREFUSED));
}

/* With no listener, a socket that is given the very port that it dials connects to itself. */
static bool has_peer(int fd)
{
	struct sockaddr_storage near = { 0 }, far = { 0 };
	socklen_t len = sizeof(near);

	return getsockname(fd, (struct sockaddr *)&near, &len) == 0 &&
	       getpeername(fd, (struct sockaddr *)&far, &len) == 0 && memcmp(&near, &far, len) != 0;
}

/* A server that has already spoken and reset was reached, and its words are there to be read. */
static bool has_spoken(int fd)
{
	int unread = 0;

	return ioctl(fd, FIONREAD, &unread) == 0 && unread > 0;
}

static void on_connected(int fd, short what, void *arg)
{
	struct attempt *a = arg;
	const struct router_inbound order = { a->flow, a->request.port };

	if (what & EV_TIMEOUT) {
		finish(a, strerror(ETIMEDOUT));
	} else if (!has_peer(fd) && !has_spoken(fd)) {
		try_next_address(a);
	} else {
		outbox_send(a->s->to_router, ROUTER_INBOUND, &order, sizeof(order),
			    (int[]){ a->inner, a->outer }, 2);
		finish(a, NULL);
	}
}

static void on_socket(int fd, void *arg)
{
	struct attempt *a = arg;
	struct timeval timeout = clock_timeval(CONNECT_TIMEOUT_MS);
	struct endpoint to = { .port = a->request.port };
	struct sockaddr_storage address;
	socklen_t len;

	a->inner = fd;
	addr_parse(addresses[a->address], &to.addr);
	len = endpoint_to_sockaddr(&to, &address);
	if (connect(fd, (struct sockaddr *)&address, len) < 0 && errno != EINPROGRESS) {
		try_next_address(a);
		return;
	}
	a->connected = supervisor_watch(a->s, fd, EV_WRITE, on_connected, a);
	event_add(a->connected, &timeout);
}

void inbound_admit(struct supervisor *s, int outer, const struct inbound_request *request)
{
	json_t *event;
	struct attempt *a;

	if (!s->inbound)
		s->inbound = xcalloc(1, sizeof(*s->inbound));
	if (s->phase != PHASE_RUNNING ||
	    s->inbound->count + outbox_backlog(s->to_router) >= ATTEMPTS_MAX) {
		reset(&outer);
		json_decref(request->event);
		request->done(s->phase != PHASE_RUNNING ? "the run is not up" :
							  "too many connections at once",
			      request->arg);
		return;
	}
	a = xmalloc(sizeof(*a));
	*a = (struct attempt){ s, *request, ROUTER_INBOUND_FLOWS + ++s->inbound->last_flow,
			       .outer = outer, .inner = -1 };
	LIST_INSERT_HEAD(&s->inbound->attempts, a, link);
	s->inbound->count++;

	event = json_pack("{ss ss so sI}", "event", "inbound", "decision", "allow", "target",
			  target_of(a), "flow", (json_int_t)a->flow);
	json_object_update_new(event, take_ptr(a->request.event));
	if (supervisor_record(s, event))
		try_address(a);
	else
		finish(a, "it could not be recorded");
}

void inbound_end_all(struct supervisor *s)
{
	if (!s->inbound)
		return;
	for (struct attempt *a = LIST_FIRST(&s->inbound->attempts), *next; a; a = next) {
		next = LIST_NEXT(a, link);
		finish(a, "the run ended");
	}
	free(take_ptr(s->inbound));
}
