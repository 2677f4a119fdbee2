#include "launcher/ports/inbound.h"

#include <string.h>
#include <sys/ioctl.h>
#include <sys/queue.h>
#include <sys/socket.h>

#include "base/alloc.h"
#include "launcher/links/router_channel.h"
#include "netns/netns.h"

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

static struct {
	LIST_HEAD(, attempt) attempts;
	size_t count;
	uint64_t last_flow;
} inbound;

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
	supervisor_unwatch(&a->connected);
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
	inbound.count--;
	drop_inner(a);
	close_fd(&a->outer);
	a->request.done(error, a->request.arg);
	free(a);
}

static void on_socket(int fd, void *arg);

static void try_address(struct attempt *a)
{
	bool v6 = strchr(addresses[a->address], ':');

	supervisor_runtime(a->s)->open(v6 ? INIT_OPEN_TCP6 : INIT_OPEN_TCP4, on_socket, a);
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

/* A server that sent data and then reset was reached, and that data can still be read. */
static bool has_unread_data(int fd)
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
	} else if (!has_peer(fd) && !has_unread_data(fd)) {
		try_next_address(a);
	} else {
		router_channel_send(ROUTER_INBOUND, &order, sizeof(order),
				    (int[]){ a->inner, a->outer }, 2);
		finish(a, NULL);
	}
}

static void on_socket(int fd, void *arg)
{
	struct attempt *a = arg;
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
	supervisor_arm(a->connected, CONNECT_TIMEOUT_MS);
}

void inbound_admit(struct supervisor *s, int outer, const struct inbound_request *request)
{
	json_t *event;
	struct attempt *a;

	if (supervisor_phase(s) != PHASE_RUNNING ||
	    inbound.count + router_channel_backlog() >= ATTEMPTS_MAX) {
		reset(&outer);
		json_decref(request->event);
		request->done(supervisor_phase(s) != PHASE_RUNNING ? "the run is not up" :
								     "too many connections at once",
			      request->arg);
		return;
	}
	a = xmalloc(sizeof(*a));
	*a = (struct attempt){ s, *request, ROUTER_INBOUND_FLOWS + ++inbound.last_flow,
			       .outer = outer, .inner = -1 };
	LIST_INSERT_HEAD(&inbound.attempts, a, link);
	inbound.count++;

	event = json_pack("{ss ss so sI}", "event", "inbound", "decision", "allow", "target",
			  target_of(a), "flow", (json_int_t)a->flow);
	json_object_update_new(event, take_ptr(a->request.event));
	if (supervisor_record(s, event))
		try_address(a);
	else
		finish(a, "it could not be recorded");
}

static void stop(struct supervisor *s)
{
	for (struct attempt *a = LIST_FIRST(&inbound.attempts), *next; a; a = next) {
		next = LIST_NEXT(a, link);
		finish(a, "the run ended");
	}
	inbound.last_flow = 0;
}

const struct supervisor_part inbound_part = { .stop = stop };
