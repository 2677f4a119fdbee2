#include "router/relay/flow.h"

#include <string.h>

#include "base/alloc.h"
#include "router/router.h"

struct loopback {
	struct listener listener;
	struct router_loopback port;
	LIST_ENTRY(loopback) link;
};

static LIST_HEAD(, loopback) loopbacks;

static void on_accept(struct listener *listener, int fd, const struct endpoint *from)
{
	const struct router_loopback *port = &((struct loopback *)listener)->port;
	struct target target = { PROTO_TCP, port->name[0] ? port->name : NULL, .port = port->port };

	memcpy(&target.addr, port->addr, sizeof(target.addr));
	flow_start_accepted(fd, &target);
}

int loopback_listen(struct msg *msg, struct error *err)
{
	struct loopback *l;

	if (msg->len != sizeof(l->port))
		return fail(err, EBADMSG, "the supervisor sent part of a port");
	l = xcalloc(1, sizeof(*l));
	memcpy(&l->port, msg->data, sizeof(l->port));
	l->listener.accepted = on_accept;
	listener_start(&l->listener, take_fd(&msg->fds[0]));
	LIST_INSERT_HEAD(&loopbacks, l, link);
	return 0;
}

void loopback_stop(void)
{
	struct loopback *l;

	LIST_FOREACH(l, &loopbacks, link)
		if (l->listener.event)
			listener_stop(&l->listener);
}
