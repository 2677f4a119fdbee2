/* The host's ports that network.publish leads into the sandbox. */
#include <netinet/in.h>
#include <sys/socket.h>

#include "base/alloc.h"
#include "base/text.h"
#include "launcher/ports/inbound.h"

/* Further clients wait in the kernel's queue. */
#define ADMITTING_MAX 16
#define OUT_OF_FILES_MS 100

struct port {
	struct supervisor *s;
	struct publication what;
	char *rule;
	unsigned admitting;
	struct event *readable, *retry;
};

static struct port *ports;
static size_t n_ports;

static void on_admitted(const char *error, void *arg)
{
	struct port *port = arg;

	port->admitting--;
	event_add(port->readable, NULL);
}

static void on_retry(int fd, short what, void *arg)
{
	struct port *port = arg;

	event_add(port->readable, NULL);
}

static void on_client(int fd, short what, void *arg)
{
	struct port *port = arg;
	struct sockaddr_storage address;
	socklen_t len = sizeof(address);
	struct endpoint from = { 0 };
	char source[ADDR_TEXT_MAX];
	int client = accept4(fd, (struct sockaddr *)&address, &len, SOCK_NONBLOCK | SOCK_CLOEXEC);

	if (client < 0) {
		if (errno != EAGAIN && errno != ECONNABORTED) {
			event_del(port->readable);
			supervisor_arm(port->retry, OUT_OF_FILES_MS);
		}
		return;
	}
	if (++port->admitting >= ADMITTING_MAX)
		event_del(port->readable);
	endpoint_from_sockaddr((struct sockaddr *)&address, &from);
	inbound_admit(port->s, client,
		      &(struct inbound_request){ .port = port->what.port,
						 .try_loopback = true,
						 .event = json_pack("{ss ss ss}", "source",
								    endpoint_format(&from, source),
								    "rule", port->rule, "reason",
								    "published"),
						 .done = on_admitted,
						 .arg = port });
}

/* Fills in the port, if the kernel was left to choose it. */
static int listen_on(struct endpoint *where, struct error *err)
{
	static const int on = 1;
	struct sockaddr_storage address;
	socklen_t len = endpoint_to_sockaddr(where, &address);
	AUTO_CLOSE int fd =
		socket(address.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	char text[ADDR_TEXT_MAX];

	if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) < 0 ||
	    (address.ss_family == AF_INET6 &&
	     setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &on, sizeof(on)) < 0) ||
	    bind(fd, (struct sockaddr *)&address, len) < 0 || listen(fd, SOMAXCONN) < 0 ||
	    getsockname(fd, (struct sockaddr *)&address, &len) < 0)
		return fail_errno(err,
				  "network.publish: cannot listen on %s (port 0 takes a free one)",
				  endpoint_format(where, text));
	endpoint_from_sockaddr((struct sockaddr *)&address, where);
	return take_fd(&fd);
}

static int open_port(struct port *port, struct error *err)
{
	char host[ADDR_TEXT_MAX];
	int fd;

	port->rule = xasprintf("publish = %s -> %u", endpoint_format(&port->what.host, host),
			       port->what.port);
	fd = listen_on(&port->what.host, err);
	if (fd < 0)
		return fd;
	port->readable = supervisor_watch(port->s, fd, EV_READ | EV_PERSIST, on_client, port);
	port->retry = supervisor_watch(port->s, -1, 0, on_retry, port);
	return 0;
}

static int ready(struct supervisor *s, struct error *err)
{
	const struct publications *list = &supervisor_plan(s)->policy->network.publish;
	int r = 0;

	ports = xcalloc(list->n, sizeof(*ports));
	for (size_t i = 0; r == 0 && i < list->n; i++) {
		ports[n_ports++] = (struct port){ .s = s, .what = list->v[i] };
		r = open_port(&ports[i], err);
	}
	return r;
}

static void on_notice(struct supervisor *s, enum notice notice)
{
	char host[ADDR_TEXT_MAX];

	for (size_t i = 0; notice == NOTICE_STARTING && i < n_ports; i++) {
		const struct port *port = &ports[i];

		endpoint_format(&port->what.host, host);
		supervisor_queue(s, json_pack("{ss ss si ss}", "event", "publish", "address", host,
					      "port", port->what.port, "rule", port->rule));
		if (!supervisor_plan(s)->options->quiet)
			say("port %u is published on %s", port->what.port, host);
	}
}

static void stop(struct supervisor *s)
{
	for (size_t i = 0; i < n_ports; i++) {
		struct port *port = &ports[i];

		if (port->readable) {
			int fd = event_get_fd(port->readable);

			event_free(port->readable);
			event_free(port->retry);
			close(fd);
		}
		free(port->rule);
	}
	free(take_ptr(ports));
	n_ports = 0;
}

const struct supervisor_part ports_part = { .ready = ready, .notice = on_notice, .stop = stop };
