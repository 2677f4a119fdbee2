/* What netns/ builds, as the router and init find it. */
#pragma once

/*
 * The two ends of the link, from 192.0.0.0/29: that range is set aside for links inside one host
 * (RFC 7335), so it hides no destination that a policy could mean. Numbers are in host order.
 */
#define NETNS_ROUTER_ADDR 0xc0000001u
#define NETNS_SANDBOX_ADDR 0xc0000002u
#define NETNS_RESOLVER "192.0.0.1" /* the router's end, for resolv.conf */
#define NETNS_SANDBOX "192.0.0.2"
#define NETNS_DNS_PORT 53

/* The same for IPv6, as bytes: 100::/64 is for traffic that is to go nowhere (RFC 6666). */
#define NETNS_ROUTER_ADDR6 1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1
#define NETNS_SANDBOX_ADDR6 1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 2

/* The router's sockets. All are non-blocking and close-on-exec. */
enum netns_socket {
	NETNS_DNS_UDP,	/* bound to the resolver's address */
	NETNS_DNS_TCP,	/* listens there */
	NETNS_CAPTURE,	/* every other SYN and non-TCP packet: see capture_read() */
	NETNS_INJECT,	/* raw and send-only: see capture_admit() and capture_refuse() */
	NETNS_INJECT6,	/* the same for IPv6; without that, a copy of the above */
	NETNS_LISTENER, /* accepts admitted connections; getsockname() gives what was dialled */
	NETNS_SOCKETS
};
