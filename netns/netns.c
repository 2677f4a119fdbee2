/*
 * A socket stays in the namespace where it was made, whoever holds it. So the worker enters each
 * new namespace once, makes there what it needs, and never has to go back.
 */
#include "netns/netns.h"

#include <fcntl.h>
#include <linux/sockios.h>
#include <netinet/in.h>
#include <sched.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "base/io.h"
#include "netns/private.h"

#define SYSCTL_DIR "sys/net/" /* in /proc */

static const struct service {
	enum netns_socket slot;
	const char *name;
	int type;
	uint32_t addr;
	uint16_t port;
	bool transparent; /* accepts connections to any address, of both families */
} services[] = {
	{ NETNS_DNS_UDP, "resolver", SOCK_DGRAM, NETNS_ROUTER_ADDR, NETNS_DNS_PORT, false },
	{ NETNS_DNS_TCP, "resolver", SOCK_STREAM, NETNS_ROUTER_ADDR, NETNS_DNS_PORT, false },
	{ NETNS_LISTENER, "listener", SOCK_STREAM, RULES_LISTENER_ADDR, RULES_LISTENER_PORT, true },
};

static int set_sysctl(int proc, const char *path, const char *value, struct error *err)
{
	int r = write_existing(proc, path, value);

	if (r == -EROFS)
		return fail(
			err, EROFS,
			"cannot set /proc/%s: /proc/sys is read-only; start the container with an "
			"unmasked /proc (--security-opt systempaths=unconfined)",
			path);
	return r < 0 ? fail(err, -r, "cannot set /proc/%s: %s", path, strerror(-r)) : 0;
}

static bool kernel_has_ipv6(int proc)
{
	return faccessat(proc, SYSCTL_DIR "ipv6", F_OK, AT_EACCESS) == 0 || errno != ENOENT;
}

/*
 * For links made from now on; the loopback device keeps ::1. With no route, an IPv6 connection
 * fails at once and the client turns to IPv4. With no link-local address, nothing is solicited.
 */
static int prepare_ipv6(int proc, unsigned features, struct error *err)
{
	int r = set_sysctl(proc, SYSCTL_DIR "ipv6/conf/default/disable_ipv6",
			   features & NETNS_IPV6 ? "0" : "1", err);

	if (!(features & NETNS_IPV6))
		return r < 0 && kernel_has_ipv6(proc) ? r : 0;
	return r ?: set_sysctl(proc, SYSCTL_DIR "ipv6/conf/default/addr_gen_mode", "1", err);
}

/* Moves to a new namespace, and gives a routing socket there. */
static int enter_new_namespace(int proc, unsigned features, struct netlink *rtnl, struct error *err)
{
	if (unshare(CLONE_NEWNET) < 0) {
		if (errno == ENOSPC)
			return fail(err, ENOSPC,
				    "cannot create a network namespace: each run needs two; raise "
				    "the sysctl user.max_net_namespaces");
		return fail_errno(err, "cannot create a network namespace");
	}
	if (netlink_open(rtnl, NETLINK_ROUTE) < 0)
		return fail_errno(err, "cannot open a routing socket");
	return prepare_ipv6(proc, features, err);
}

/* The agent has no capabilities, yet may serve on port 80 and run ping. */
static int allow_low_ports_and_ping(int proc, struct error *err)
{
	char groups[sizeof("4294967295 4294967295")];
	int r = set_sysctl(proc, SYSCTL_DIR "ipv4/ip_unprivileged_port_start", "0", err);

	if (r < 0)
		return r;
	(void)snprintf(groups, sizeof(groups), "%u %u", getegid(), getegid());
	return set_sysctl(proc, SYSCTL_DIR "ipv4/ping_group_range", groups, err);
}

static int bind_service(int fd, const struct service *e, bool dual)
{
	const struct sockaddr_in v4 = { .sin_family = AF_INET,
					.sin_port = htons(e->port),
					.sin_addr.s_addr = htonl(e->addr) };
	const struct sockaddr_in6 any = { .sin6_family = AF_INET6, .sin6_port = htons(e->port) };

	return dual ? bind(fd, (const struct sockaddr *)&any, sizeof(any)) :
		      bind(fd, (const struct sockaddr *)&v4, sizeof(v4));
}

static int open_service(const struct service *e, unsigned features, int *out, struct error *err)
{
	const bool dual = e->transparent && (features & NETNS_IPV6);
	const int on = 1;
	AUTO_CLOSE int fd =
		socket(dual ? AF_INET6 : AF_INET, e->type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	if (fd < 0 ||
	    (e->transparent && setsockopt(fd, SOL_IP, IP_TRANSPARENT, &on, sizeof(on)) < 0) ||
	    bind_service(fd, e, dual) < 0 || (e->type == SOCK_STREAM && listen(fd, SOMAXCONN) < 0))
		return fail_errno(err, "cannot open the router's %s socket", e->name);
	*out = take_fd(&fd);
	return 0;
}

static int open_router_sockets(unsigned features, int sockets[NETNS_SOCKETS], struct error *err)
{
	const int raw = SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC;

	for (size_t i = 0; i < ARRAY_LEN(services); i++) {
		int r = open_service(&services[i], features, &sockets[services[i].slot], err);
		if (r < 0)
			return r;
	}
	sockets[NETNS_INJECT] = socket(AF_INET, raw, IPPROTO_RAW);
	if (sockets[NETNS_INJECT] >= 0)
		sockets[NETNS_INJECT6] = features & NETNS_IPV6 ?
						 socket(AF_INET6, raw, IPPROTO_RAW) :
						 fcntl(sockets[NETNS_INJECT], F_DUPFD_CLOEXEC, 0);
	if (sockets[NETNS_INJECT6] < 0)
		return fail_errno(err, "cannot open the router's raw socket");
	return 0;
}

static int build(int proc, unsigned features, struct netns *ns, sem_t *made, struct error *err)
{
	AUTO_NETLINK struct netlink sandbox_rtnl = { 0 }, router_rtnl = { 0 };
	int r = enter_new_namespace(proc, features, &sandbox_rtnl, err);

	if (r < 0)
		return r;
	ns->sandbox = ioctl(nl_socket_get_fd(sandbox_rtnl.sock), SIOCGSKNS);
	if (ns->sandbox < 0)
		return fail_errno(err, "cannot open the sandbox's network namespace");
	r = allow_low_ports_and_ping(proc, err);
	if (r < 0)
		return r;

	r = enter_new_namespace(proc, features, &router_rtnl, err);
	if (r < 0)
		return r;
	if (made)
		sem_post(made);
	/* Committing the rules starts an RCU grace period, which passes while the link is built. */
	r = rules_install(features, &ns->sockets[NETNS_CAPTURE], err);
	if (r < 0)
		return r;
	r = link_build(features, &router_rtnl, &sandbox_rtnl, ns->sandbox, err);
	if (r < 0)
		return r;
	return open_router_sockets(features, ns->sockets, err);
}

int netns_build(int proc, unsigned features, struct netns *out, sem_t *made, struct error *err)
{
	out->sandbox = -1;
	for (size_t i = 0; i < ARRAY_LEN(out->sockets); i++)
		out->sockets[i] = -1;

	if ((features & NETNS_IPV6) && !kernel_has_ipv6(proc))
		features &= ~(unsigned)NETNS_IPV6;

	int r = build(proc, features, out, made, err);
	if (r < 0 && !made) /* or another thread may be using out->sandbox */
		netns_close(out);
	return r;
}

void netns_close(struct netns *ns)
{
	close_fd(&ns->sandbox);
	for (size_t i = 0; i < ARRAY_LEN(ns->sockets); i++)
		close_fd(&ns->sockets[i]);
}
