#include "router/upstream/host_addresses.h"

#include <errno.h>
#include <linux/rtnetlink.h>
#include <stddef.h>
#include <string.h>
#include <sys/socket.h>

struct route_request {
	struct nlmsghdr header;
	struct rtmsg route;
	struct rtattr attribute;
	uint8_t destination[16];
};

/* The start of the kernel's answer; the rest is cut off. */
struct route_reply {
	struct nlmsghdr header;
	union {
		struct rtmsg route;
		int error;
	};
};

static int netlink = -1;

int host_addresses_open(struct error *err)
{
	netlink = socket(AF_NETLINK, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, NETLINK_ROUTE);
	if (netlink < 0)
		return fail_errno(err,
				  "cannot open a netlink socket to learn the host's addresses");
	return 0;
}

/* How the kernel says that there is no route, or an unreachable, prohibit or blackhole one. */
static bool means_no_route(int error)
{
	return error == ENETUNREACH || error == EHOSTUNREACH || error == EACCES ||
	       error == EINVAL || error == EOPNOTSUPP;
}

/* Asks for the route, which also covers whole ranges that are routed to the host itself. */
static bool is_own(const struct addr *addr)
{
	static uint32_t seq;
	size_t len = addr_is_v4(addr) ? 4 : 16;
	struct route_request request = {
		.header = { .nlmsg_len =
				    (uint32_t)(offsetof(struct route_request, destination) + len),
			    .nlmsg_type = RTM_GETROUTE,
			    .nlmsg_flags = NLM_F_REQUEST,
			    .nlmsg_seq = ++seq },
		.route = { .rtm_family = len == 4 ? AF_INET : AF_INET6,
			   .rtm_dst_len = (uint8_t)(len * 8) },
		.attribute = { .rta_len = (uint16_t)RTA_LENGTH(len), .rta_type = RTA_DST },
	};
	struct route_reply reply;

	memcpy(request.destination, addr->bytes + sizeof(addr->bytes) - len, len);
	if (send(netlink, &request, request.header.nlmsg_len, 0) < 0)
		return true;
	/* The answer is queued before send() returns. */
	do {
		if (recv(netlink, &reply, sizeof(reply), 0) != sizeof(reply))
			return true;
	} while (reply.header.nlmsg_seq != seq);

	if (reply.header.nlmsg_type == NLMSG_ERROR)
		return !means_no_route(-reply.error);
	return reply.header.nlmsg_type != RTM_NEWROUTE || reply.route.rtm_type != RTN_UNICAST;
}

const struct host_addresses *host_addresses_near(const struct addr *addr)
{
	static struct addr found[2];
	static struct host_addresses own = { found, 0 };
	struct addr embedded;

	own.n = 0;
	if (is_own(addr))
		found[own.n++] = *addr;
	if (addr_embedded_v4(addr, &embedded) && is_own(&embedded))
		found[own.n++] = embedded;
	return &own;
}
