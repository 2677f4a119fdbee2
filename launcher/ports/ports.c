/* The host's ports that lead into the sandbox: those of network.publish, and later ones. */
#include <netinet/in.h>
#include <sys/socket.h>

#include "base/alloc.h"
#include "base/json.h"
#include "base/text.h"
#include "launcher/control/phases.h"
#include "launcher/ports/inbound.h"
#include "policy/keys/publish.h"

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

static struct port ports[PUBLICATIONS_MAX];
static size_t n_ports;

static void on_admitted(const char *error, void *arg)
{
	struct port *port = arg;

	port->admitting--;
	if (port->readable)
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
		return fail_errno(err, "cannot listen on %s (port 0 takes a free one)",
				  endpoint_format(where, text));
	endpoint_from_sockaddr((struct sockaddr *)&address, where);
	return take_fd(&fd);
}

static int open_port(struct port *port, struct error *err)
{
	char host[ADDR_TEXT_MAX];
	int fd;

	if (!port->rule)
		port->rule = xasprintf("publish = %s -> %u",
				       endpoint_format(&port->what.host, host), port->what.port);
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

	for (size_t i = 0; r == 0 && i < list->n; i++) {
		ports[n_ports++] = (struct port){ .s = s, .what = list->v[i] };
		r = open_port(&ports[i], err);
	}
	if (r < 0)
		error_prefix(err, "network.publish");
	return r;
}

static void stop_listening(struct port *port)
{
	int fd = port->readable ? event_get_fd(port->readable) : -1;

	supervisor_unwatch(&port->readable);
	supervisor_unwatch(&port->retry);
	close_fd(&fd);
}

static void close_last_port(void)
{
	stop_listening(&ports[--n_ports]);
	free(ports[n_ports].rule);
}

static json_t *describe(const struct port *port)
{
	char host[ADDR_TEXT_MAX];

	return json_pack("{ss si}", "address", endpoint_format(&port->what.host, host), "port",
			 port->what.port);
}

static json_t *event_of(const struct port *port)
{
	json_t *event = json_pack("{ss}", "event", "publish");

	json_object_update_new(event, describe(port));
	json_object_set_new(event, "rule", json_string(port->rule));
	return event;
}

static int read_request(const struct request *request, struct publication *out, struct error *err)
{
	const char *address = json_get_text(request->fields, "address", "127.0.0.1");
	uint64_t port = 0, host_port = 0;
	int r = request_number(request, "port", UINT16_MAX, &port, err) ?:
			request_number(request, "host_port", UINT16_MAX, &host_port, err);

	if (r < 0)
		return r;
	if (port == 0 || !addr_parse(address, &out->host.addr))
		return fail(err, EINVAL,
			    "publish takes a port from 1, and a numeric address if any");
	out->port = (uint16_t)port;
	out->host.port = (uint16_t)host_port;
	return 0;
}

static struct port *find_port(const struct publication *wanted)
{
	for (struct port *p = ports; p < ports + n_ports; p++)
		if (p->what.port == wanted->port &&
		    addr_equal(&p->what.host.addr, &wanted->host.addr) &&
		    (!wanted->host.port || p->what.host.port == wanted->host.port))
			return p;
	return NULL;
}

static int add_port(struct supervisor *s, struct publication what, struct error *err)
{
	int r;

	ports[n_ports++] = (struct port){ .s = s, .what = what };
	r = open_port(&ports[n_ports - 1], err);
	if (r < 0)
		close_last_port();
	return r;
}

/*
 * A published port counts in the egress hash and the class, so it is a phase. It needs no `widen`,
 * since a client of the control socket can reach any port inside already, with `connect`.
 */
static int add_to_policy(const struct request *request, struct publication what, struct error *err)
{
	struct publications *list = &supervisor_plan(request->s)->policy->network.publish;
	AUTO_JSON json_t *reply = describe(&ports[n_ports - 1]);
	int r;

	ARRAY_PUSH(list->v, list->n, what);
	r = phases_amend(
		request->s,
		&(struct amendment){ .widens = true, .client = request->client, .reply = reply },
		err);
	if (r == 0) {
		supervisor_record(request->s, event_of(&ports[n_ports - 1]));
		return 0;
	}
	list->n--;
	close_last_port();
	return r;
}

static int on_publish(const struct request *request, struct error *err)
{
	struct publication what = { 0 };
	int r = read_request(request, &what, err);
	struct port *known = r == 0 ? find_port(&what) : NULL;

	if (known && !known->readable)
		r = open_port(known, err);
	if (known && r == 0)
		control_answer(request->client, describe(known));
	if (r < 0 || known)
		return r;
	if (n_ports == PUBLICATIONS_MAX)
		return fail(err, E2BIG, "a run can publish %d ports at most", PUBLICATIONS_MAX);
	/* A dev server prints its own address, which then works on the host too. */
	if (json_object_get(request->fields, "host_port") ||
	    add_port(request->s, (struct publication){ { what.host.addr, what.port }, what.port },
		     err) < 0)
		r = add_port(request->s, what, err);
	return r ?: add_to_policy(request, what, err);
}

/* The ports stay in the policy, and `publish` opens one again. */
static int on_unpublish(const struct request *request, struct error *err)
{
	for (size_t i = 0; i < n_ports; i++)
		stop_listening(&ports[i]);
	control_answer(request->client, json_object());
	return 0;
}

static void on_notice(struct supervisor *s, enum notice notice)
{
	char host[ADDR_TEXT_MAX];

	for (size_t i = 0; notice == NOTICE_STARTING && i < n_ports; i++) {
		supervisor_queue(s, event_of(&ports[i]));
		if (!supervisor_plan(s)->options->quiet)
			say("port %u is published on %s", ports[i].what.port,
			    endpoint_format(&ports[i].what.host, host));
	}
}

static void stop(struct supervisor *s)
{
	while (n_ports)
		close_last_port();
}

static const struct request_kind requests[] = {
	{ "publish", 0, 0, 0, on_publish },
	{ "unpublish", 0, 0, 0, on_unpublish },
	{ 0 },
};
const struct supervisor_part ports_part = {
	.ready = ready, .notice = on_notice, .requests = requests, .stop = stop
};
