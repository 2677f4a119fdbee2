#include "router/upstream/dial.h"

#include <netlink/msg.h>

#include "base/netlink.h"

static struct netlink netlink;
static int route_type; /* in the kernel's last answer */

static int on_route(struct nl_msg *msg, void *arg)
{
	const struct nlmsghdr *header = nlmsg_hdr(msg);

	if (header->nlmsg_type == RTM_NEWROUTE && nlmsg_valid_hdr(header, sizeof(struct rtmsg)))
		route_type = ((const struct rtmsg *)nlmsg_data(header))->rtm_type;
	return NL_OK;
}

int host_addresses_open(struct error *err)
{
	if (netlink_open(&netlink, NETLINK_ROUTE) < 0)
		return fail_errno(err,
				  "cannot open a netlink socket to learn the host's addresses");
	nl_socket_modify_cb(netlink.sock, NL_CB_VALID, NL_CB_CUSTOM, on_route, NULL);
	return 0;
}

/* How the kernel says that there is no route, or an unreachable, prohibit or blackhole one. */
static bool means_no_route(int error)
{
	return error == ENETUNREACH || error == EHOSTUNREACH || error == EACCES ||
	       error == EINVAL || error == EOPNOTSUPP;
}

/* Asks for the route, which also covers whole ranges that are routed to the host itself. */
static bool is_local(const struct addr *addr)
{
	const size_t len = addr_is_v4(addr) ? 4 : 16;
	struct rtmsg route = { .rtm_family = len == 4 ? AF_INET : AF_INET6,
			       .rtm_dst_len = (uint8_t)(len * 8) };
	int r;

	route_type = RTN_UNSPEC;
	r = nl_send_sync(netlink.sock,
			 netlink_request(RTM_GETROUTE, &route, sizeof(route), RTA_DST,
					 addr->bytes + sizeof(addr->bytes) - len, len));
	/* That has read the route, or a refusal. A route is followed by an acknowledgement. */
	r = netlink_check(&netlink, r ?: nl_wait_for_ack(netlink.sock), "find a route", NULL, NULL);
	return r < 0 ? !means_no_route(-r) : route_type != RTN_UNICAST;
}

const struct host_addresses *host_addresses_near(const struct addr *addr)
{
	static struct addr found[2];
	static struct host_addresses own = { found, 0 };
	struct addr embedded;

	own.n = 0;
	if (is_local(addr))
		found[own.n++] = *addr;
	if (addr_embedded_v4(addr, &embedded) && is_local(&embedded))
		found[own.n++] = embedded;
	return &own;
}
