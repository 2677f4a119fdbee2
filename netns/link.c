/* Indexes and hardware addresses are fixed here, so that none has to be asked of the kernel. */
#include "netns/private.h"

#include <arpa/inet.h>
#include <linux/if.h>
#include <linux/if_ether.h>
#include <netlink/msg.h>
#include <netlink/route/addr.h>
#include <netlink/route/link/veth.h>
#include <netlink/route/neighbour.h>
#include <netlink/route/route.h>

#include "base/alloc.h"
#include "netns/netns.h"

/* Near the most that IPv4 allows: a stream costs by the packet, not by the byte. */
#define LINK_MTU 65520

#define CARRIER_POLL_US 100
#define CARRIER_POLLS 300000

struct link_end {
	const char *name;
	int index;
	uint32_t addr;
	uint8_t addr6[16];
	uint8_t mac[ETH_ALEN];
};

/*
 * The indexes are clear of the tunnel devices that some kernels put in every namespace. They
 * differ because the kernel may otherwise take a second to notice the carrier.
 */
static const struct link_end router_end = {
	"sandbox", 100, NETNS_ROUTER_ADDR, { NETNS_ROUTER_ADDR6 }, { 2, 0, 0, 0, 0, 1 }
};
static const struct link_end sandbox_end = {
	"eth0", 101, NETNS_SANDBOX_ADDR, { NETNS_SANDBOX_ADDR6 }, { 2, 0, 0, 0, 0, 2 }
};

static void put_object(void *object)
{
	nl_object_put(*(struct nl_object **)object);
}

static void put_addr(struct nl_addr **addr)
{
	nl_addr_put(*addr);
}

#define AUTO_OBJECT __attribute__((cleanup(put_object)))
#define AUTO_ADDR __attribute__((cleanup(put_addr)))

/* The prefix is the whole address, so that no subnet or broadcast address has a meaning. */
static struct nl_addr *ip_of(const struct link_end *end, int family)
{
	return allocated(family == AF_INET ?
				 nl_addr_build(AF_INET, &(uint32_t){ htonl(end->addr) }, 4) :
				 nl_addr_build(AF_INET6, end->addr6, sizeof(end->addr6)));
}

static struct nl_addr *mac_of(const struct link_end *end)
{
	return allocated(nl_addr_build(AF_LLC, end->mac, sizeof(end->mac)));
}

static void describe_end(struct rtnl_link *link, const struct link_end *end)
{
	AUTO_ADDR struct nl_addr *mac = mac_of(end);

	rtnl_link_set_name(link, end->name);
	rtnl_link_set_ifindex(link, end->index);
	rtnl_link_set_addr(link, mac);
	rtnl_link_set_mtu(link, LINK_MTU);
	/* By default veth makes a queue for each CPU, then waits for RCU to drop all but one. */
	rtnl_link_set_num_tx_queues(link, 1);
	rtnl_link_set_num_rx_queues(link, 1);
}

/* The sandbox's end is created in its namespace, because moving it there would wait for RCU. */
static int add_veth(struct netlink *nl, int sandbox_ns, struct error *err)
{
	struct rtnl_link *link = allocated(rtnl_link_veth_alloc());
	struct rtnl_link *peer = rtnl_link_veth_get_peer(link);
	int r;

	describe_end(link, &router_end);
	rtnl_link_set_flags(link, IFF_UP);
	describe_end(peer, &sandbox_end);
	rtnl_link_set_ns_fd(peer, sandbox_ns);
	r = rtnl_link_add(nl->sock, link, NLM_F_CREATE | NLM_F_EXCL);
	rtnl_link_put(peer);
	rtnl_link_veth_release(link);
	return netlink_check(nl, r, "create the sandbox's network link", "veth (module veth)", err);
}

static int bring_up(struct netlink *nl, int index, struct error *err)
{
	AUTO_OBJECT struct rtnl_link *link = allocated(rtnl_link_alloc());

	rtnl_link_set_ifindex(link, index);
	rtnl_link_set_flags(link, IFF_UP);
	return netlink_check(nl, rtnl_link_change(nl->sock, link, link, 0),
			     "bring up a network link", NULL, err);
}

/* Several datagrams sent in one call (UDP_SEGMENT) would otherwise be captured as one. */
static int disable_gso(struct netlink *nl, int index, struct error *err)
{
	struct ifinfomsg link = { .ifi_index = index };
	const uint32_t one = 1;
	struct nl_msg *msg = netlink_request(RTM_SETLINK, &link, sizeof(link), IFLA_GSO_MAX_SEGS,
					     &one, sizeof(one));

	return netlink_check(nl, nl_send_sync(nl->sock, msg), "set up a network link for UDP", NULL,
			     err);
}

static int add_address(struct netlink *nl, int family, const struct link_end *end,
		       struct error *err)
{
	AUTO_OBJECT struct rtnl_addr *addr = allocated(rtnl_addr_alloc());
	AUTO_ADDR struct nl_addr *ip = ip_of(end, family);

	rtnl_addr_set_ifindex(addr, end->index);
	rtnl_addr_set_local(addr, ip);
	rtnl_addr_set_flags(addr, family == AF_INET6 ? IFA_F_NODAD : 0);
	return netlink_check(nl, rtnl_addr_add(nl->sock, addr, NLM_F_EXCL),
			     "give a network link its address", NULL, err);
}

/* Learnt entries share one small table with the whole host; permanent ones do not count there. */
static int add_neighbour(struct netlink *nl, int family, const struct link_end *end,
			 const struct link_end *peer, struct error *err)
{
	AUTO_OBJECT struct rtnl_neigh *entry = allocated(rtnl_neigh_alloc());
	AUTO_ADDR struct nl_addr *ip = ip_of(peer, family), *mac = mac_of(peer);

	rtnl_neigh_set_ifindex(entry, end->index);
	rtnl_neigh_set_dst(entry, ip);
	rtnl_neigh_set_lladdr(entry, mac);
	rtnl_neigh_set_state(entry, NUD_PERMANENT);
	return netlink_check(nl, rtnl_neigh_add(nl->sock, entry, NLM_F_CREATE | NLM_F_EXCL),
			     "add a network neighbour", NULL, err);
}

struct route {
	uint8_t type, scope;
	int index;
	const struct link_end *host; /* NULL: the default route */
	const struct link_end *gateway;
};

/*
 * The link is never congested, and a host's default such as BBR would pace it with a timer for each
 * packet. Every kernel has Reno. libnl sends any metric as four bytes, which this name just fills.
 */
static void use_reno(struct rtnl_route *route)
{
	const union {
		char name[4];
		uint32_t metric;
	} reno = { { 'r', 'e', 'n', 'o' } };

	rtnl_route_set_metric(route, RTAX_CC_ALGO, reno.metric);
}

static int add_route(struct netlink *nl, int family, struct route wanted, struct error *err)
{
	AUTO_OBJECT struct rtnl_route *route = allocated(rtnl_route_alloc());
	AUTO_ADDR struct nl_addr *to = ip_of(wanted.host ?: &(struct link_end){ 0 }, family);
	AUTO_ADDR struct nl_addr *via = wanted.gateway ? ip_of(wanted.gateway, family) : NULL;
	struct rtnl_nexthop *hop = allocated(rtnl_route_nh_alloc());

	if (!wanted.host)
		nl_addr_set_prefixlen(to, 0);
	rtnl_route_set_dst(route, to);
	rtnl_route_set_type(route, wanted.type);
	rtnl_route_set_scope(route, wanted.scope);
	if (wanted.type == RTN_UNICAST)
		use_reno(route);
	rtnl_route_nh_set_ifindex(hop, wanted.index);
	rtnl_route_nh_set_gateway(hop, via);
	rtnl_route_nh_set_flags(hop, via ? RTNH_F_ONLINK : 0);
	rtnl_route_add_nexthop(route, hop);
	return netlink_check(nl, rtnl_route_add(nl->sock, route, NLM_F_EXCL), "add a network route",
			     NULL, err);
}

/* All addresses but the sandbox's are local on the router's side, so nothing is ever forwarded. */
static int configure_family(struct netlink *router, struct netlink *sandbox, int family,
			    struct error *err)
{
	const struct route back = { RTN_UNICAST, RT_SCOPE_LINK, router_end.index, &sandbox_end,
				    NULL };
	const struct route local = { RTN_LOCAL, RT_SCOPE_HOST, LINK_LOOPBACK_INDEX, NULL, NULL };
	const struct route out = { RTN_UNICAST, RT_SCOPE_UNIVERSE, sandbox_end.index, NULL,
				   &router_end };
	int r = add_address(router, family, &router_end, err);

	r = r ?: add_neighbour(router, family, &router_end, &sandbox_end, err);
	r = r ?: add_route(router, family, back, err);
	r = r ?: add_route(router, family, local, err);
	r = r ?: add_address(sandbox, family, &sandbox_end, err);
	r = r ?: add_neighbour(sandbox, family, &sandbox_end, &router_end, err);
	return r ?: add_route(sandbox, family, out, err);
}

/*
 * The end that came up first had no carrier then, and drops what it is given until a kernel thread
 * has seen the carrier arrive: the agent's first look-up would time out. Recent
 * kernels do that thread's work when asked for the state, so they need only one query.
 */
static int await_carrier(struct netlink *nl, int index, struct error *err)
{
	for (int i = 0; i < CARRIER_POLLS; i++) {
		AUTO_OBJECT struct rtnl_link *link = NULL;
		int r = rtnl_link_get_kernel(nl->sock, index, NULL, &link);

		if (r < 0 || rtnl_link_get_operstate(link) == IF_OPER_UP)
			return netlink_check(nl, r, "read the network link's state", NULL, err);
		usleep(CARRIER_POLL_US);
	}
	return fail(err, ETIMEDOUT, "the sandbox's network link did not come up");
}

int link_build(unsigned features, struct netlink *router, struct netlink *sandbox, int sandbox_ns,
	       struct error *err)
{
	int r = add_veth(router, sandbox_ns, err);

	if (r == 0 && features & NETNS_UDP)
		r = disable_gso(sandbox, sandbox_end.index, err);
	r = r ?: bring_up(sandbox, sandbox_end.index, err);
	r = r ?: bring_up(sandbox, LINK_LOOPBACK_INDEX, err);
	r = r ?: bring_up(router, LINK_LOOPBACK_INDEX, err);
	r = r ?: configure_family(router, sandbox, AF_INET, err);
	if (r == 0 && features & NETNS_IPV6)
		r = configure_family(router, sandbox, AF_INET6, err);
	return r ?: await_carrier(router, router_end.index, err);
}
