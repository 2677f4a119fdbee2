/*
 * Maps from localhost. Nothing sent to the sandbox's loopback reaches its link, so the router is
 * given a socket that listens there, on each such port. It judges what arrives as any connection.
 */
#include <netinet/in.h>
#include <string.h>
#include <sys/socket.h>

#include "base/alloc.h"
#include "base/text.h"
#include "launcher/core/supervisor.h"
#include "launcher/links/router_channel.h"
#include "policy/decide/rules.h"

struct port {
	struct supervisor *s;
	struct endpoint at;
	struct router_loopback order;
	bool optional, holds_start;
};

static struct port **ports;
static size_t n_ports;

static void refuse(const struct port *port, int error)
{
	char text[ADDR_TEXT_MAX];
	AUTO_FREE char *why = xasprintf("network.map: cannot listen on %s in the sandbox: %s",
					endpoint_format(&port->at, text), strerror(error));

	if (port->holds_start)
		supervisor_fail(port->s, why);
	else
		say("%s", why); /* the agent's own server has it, and goes on getting its clients */
}

static void on_socket(int fd, void *arg)
{
	static const int on = 1;
	const struct port *port = arg;
	AUTO_CLOSE int listener = fd;
	struct sockaddr_storage address;
	socklen_t len = endpoint_to_sockaddr(&port->at, &address);

	if (setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) == 0 &&
	    bind(fd, (struct sockaddr *)&address, len) == 0 && listen(fd, SOMAXCONN) == 0)
		router_channel_send(ROUTER_LOOPBACK, &port->order, sizeof(port->order), &listener,
				    1);
	else if (!port->optional)
		refuse(port, errno);
	if (port->holds_start)
		supervisor_arrived(port->s, AWAIT_START);
}

static void open_port(struct supervisor *s, const struct host *host, struct endpoint at)
{
	struct port *port;

	for (size_t i = 0; i < n_ports; i++)
		if (ports[i]->at.port == at.port && addr_equal(&ports[i]->at.addr, &at.addr))
			return;
	port = xmalloc(sizeof(*port));
	*port = (struct port){ s, at, .order.port = at.port,
			       .optional = host->name && !addr_is_v4(&at.addr),
			       .holds_start = supervisor_phase(s) == PHASE_BUILDING };
	memcpy(port->order.addr, &at.addr, sizeof(port->order.addr));
	(void)snprintf(port->order.name, sizeof(port->order.name), "%s", host->name ?: "");
	ARRAY_PUSH(ports, n_ports, port);
	if (port->holds_start)
		supervisor_await(s, AWAIT_START);
	supervisor_runtime(s)->open(addr_is_v4(&at.addr) ? INIT_OPEN_TCP4 : INIT_OPEN_TCP6,
				    on_socket, port);
}

static void open_rule(struct supervisor *s, const struct rule *rule)
{
	const struct addr v4 = addr_from_v4(INADDR_LOOPBACK), v6 = { .bytes[15] = 1 };
	const struct host *host = &rule->host;
	struct ports ranges[2];

	for (size_t i = 0, n = ports_expand(rule->ports, ranges); i < n; i++)
		for (unsigned port = ranges[i].first; port <= ranges[i].last; port++) {
			open_port(s, host,
				  (struct endpoint){ host->name ? v4 : host->range.addr,
						     (uint16_t)port });
			if (host->name)
				open_port(s, host, (struct endpoint){ v6, (uint16_t)port });
		}
}

static void on_notice(struct supervisor *s, enum notice notice)
{
	const struct rules *maps = &supervisor_plan(s)->policy->network.map;

	if (notice != NOTICE_BUILT && notice != NOTICE_POLICY_CHANGED)
		return;
	for (size_t i = 0; i < maps->n; i++)
		if (rule_listens_on_loopback(&maps->v[i]))
			open_rule(s, &maps->v[i]);
}

static void finish(struct supervisor *s, struct result *result)
{
	while (n_ports > 0)
		free(ports[--n_ports]);
	free(take_ptr(ports));
}

const struct supervisor_part loopback_part = { .notice = on_notice, .finish = finish };
