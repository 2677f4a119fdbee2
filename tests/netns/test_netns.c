/* The test plays both parts: it sits in the sandbox's namespace and holds the router's sockets. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/netfilter/nf_tables.h>
#include <linux/netfilter/nfnetlink.h>
#include <linux/rtnetlink.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <netinet/ip_icmp.h>
#include <netinet/tcp.h>
#include <netlink/msg.h>
#include <poll.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/wait.h>

#include "base/netlink.h"
#include "netns/netns.h"
#include "netns/private.h"
#include "router/packet/capture.h"
#include "tests/support/userns.h"

#define PATIENCE_MS 30000
#define FAR "203.0.113.9"

static struct netns ns;

static int build(void **state)
{
	AUTO_CLOSE int proc = open("/proc", O_PATH | O_CLOEXEC);
	struct error err = { 0 };

	assert_int_equal(netns_build(proc, 0, &ns, NULL, &err), 0);
	return setns(ns.sandbox, CLONE_NEWNET);
}

static int tear_down(void **state)
{
	netns_close(&ns);
	return 0;
}

static void await(int fd, short events)
{
	assert_int_equal(poll(&(struct pollfd){ fd, events, 0 }, 1, PATIENCE_MS), 1);
}

static int pending_error(int fd)
{
	int error;

	assert_int_equal(
		getsockopt(fd, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){ sizeof(error) }), 0);
	return error;
}

static struct sockaddr_in address(const char *text, uint16_t port)
{
	return (struct sockaddr_in){ AF_INET, htons(port), { inet_addr(text) }, { 0 } };
}

static int dial(int type, int protocol, const char *to, uint16_t port)
{
	struct sockaddr_in addr = address(to, port);
	int fd = socket(AF_INET, type | SOCK_NONBLOCK, protocol);

	assert_int_equal(setsockopt(fd, SOL_SOCKET, SO_BROADCAST, &(int){ 1 }, sizeof(int)), 0);
	assert_true(connect(fd, (struct sockaddr *)&addr, sizeof(addr)) == 0 ||
		    errno == EINPROGRESS);
	return fd;
}

static struct capture_packet held(enum capture_kind kind, const char *to, uint16_t port)
{
	struct capture_packet p;
	int r;

	do {
		await(ns.sockets[NETNS_CAPTURE], POLLIN);
		r = capture_read(ns.sockets[NETNS_CAPTURE], &p);
	} while (r == -ENOMSG);
	assert_int_equal(r, 0);
	assert_int_equal(p.kind, kind);
	assert_int_equal(htonl(addr_to_v4(&p.dst)), inet_addr(to));
	assert_int_equal(p.dst_port, port);
	return p;
}

static void assert_none_admitted(void)
{
	assert_int_equal(accept(ns.sockets[NETNS_LISTENER], NULL, NULL), -1);
	assert_int_equal(errno, EAGAIN);
}

/* These namespaces have no way out, so no address here reaches anything. */
static const char *const unicast[] = {
	FAR, "198.18.0.1", NETNS_RESOLVER, "192.0.0.0", "192.0.0.3", "0.1.2.3", "255.255.255.254",
};

static void refused_syn(void **state)
{
	for (size_t i = 0; i < ARRAY_LEN(unicast); i++) {
		AUTO_CLOSE int fd = dial(SOCK_STREAM, 0, unicast[i], RULES_LISTENER_PORT);
		struct capture_packet p = held(CAPTURE_TCP, unicast[i], RULES_LISTENER_PORT);

		assert_int_equal(capture_refuse(ns.sockets[NETNS_INJECT], &p), 0);
		await(fd, POLLOUT);
		assert_int_equal(pending_error(fd), ECONNREFUSED);
		assert_none_admitted();
	}
}

static void unreachable_syn(void **state)
{
	AUTO_CLOSE int fd = dial(SOCK_STREAM, 0, FAR, 53);
	struct capture_packet p = held(CAPTURE_TCP, FAR, 53);

	assert_int_equal(capture_unreachable(ns.sockets[NETNS_INJECT], &p), 0);
	await(fd, POLLOUT);
	assert_int_equal(pending_error(fd), EHOSTUNREACH);
}

static void assert_carries(int from, int to)
{
	char byte;

	await(from, POLLOUT);
	assert_int_equal(write(from, "x", 1), 1);
	await(to, POLLIN);
	assert_int_equal(read(to, &byte, 1), 1);
}

static void admitted_syn(void **state)
{
	for (size_t i = 0; i < ARRAY_LEN(unicast); i++) {
		AUTO_CLOSE int client = dial(SOCK_STREAM, 0, unicast[i], 443);
		struct capture_packet p = held(CAPTURE_TCP, unicast[i], 443);
		struct sockaddr_in dialled, expected = address(unicast[i], 443);
		struct tcp_info info;

		assert_none_admitted();
		assert_int_equal(capture_admit(ns.sockets[NETNS_INJECT], &p), 0);
		await(ns.sockets[NETNS_LISTENER], POLLIN);

		AUTO_CLOSE int server = accept(ns.sockets[NETNS_LISTENER], NULL, NULL);
		assert_int_equal(getsockname(server, (struct sockaddr *)&dialled,
					     &(socklen_t){ sizeof(dialled) }),
				 0);
		assert_memory_equal(&dialled, &expected, sizeof(expected));
		assert_carries(client, server);
		assert_carries(server, client);
		assert_int_equal(
			getsockopt(client, SOL_TCP, TCP_INFO, &info, &(socklen_t){ sizeof(info) }),
			0);
		assert_true(info.tcpi_options & TCPI_OPT_WSCALE);
		assert_true(info.tcpi_pmtu > 65000);
	}
}

/* Even with a raw socket, which no agent has, the very packet that admits a SYN is only held. */
static void admission_cannot_be_forged(void **state)
{
	AUTO_CLOSE int raw = socket(AF_INET, SOCK_RAW, IPPROTO_RAW);
	AUTO_CLOSE int fd = dial(SOCK_STREAM, 0, FAR, 80);
	struct capture_packet p = held(CAPTURE_TCP, FAR, 80);

	assert_int_equal(pending_error(fd), 0);
	assert_int_equal(capture_admit(raw, &p), 0);
	assert_int_equal(held(CAPTURE_TCP, FAR, 80).seq, p.seq);
	assert_none_admitted();
}

static void refuse_datagram(int fd, const void *data, size_t len, enum capture_kind kind,
			    const char *to, uint16_t port, int error)
{
	assert_int_equal(write(fd, data, len), len);

	struct capture_packet p = held(kind, to, port);
	assert_int_equal(capture_refuse(ns.sockets[NETNS_INJECT], &p), 0);
	await(fd, 0);
	assert_int_equal(pending_error(fd), error);
	close(fd);
}

static void refused_datagrams(void **state)
{
	static const char *const any[] = { FAR, "233.252.0.1", "255.255.255.255" };
	static const char largest[65507]; /* leaves in two fragments */
	const struct icmphdr echo = { .type = ICMP_ECHO };

	for (size_t i = 0; i < ARRAY_LEN(any); i++) {
		refuse_datagram(dial(SOCK_DGRAM, 0, any[i], 53), "x", 1, CAPTURE_UDP, any[i], 53,
				ECONNREFUSED);
		refuse_datagram(dial(SOCK_DGRAM, IPPROTO_ICMP, any[i], 0), &echo, sizeof(echo),
				CAPTURE_ICMP, any[i], 0, EHOSTUNREACH);
	}
	refuse_datagram(dial(SOCK_DGRAM, 0, FAR, 9), largest, sizeof(largest), CAPTURE_UDP, FAR, 9,
			ECONNREFUSED);
	refuse_datagram(dial(SOCK_RAW, IPPROTO_GRE, FAR, 0), "123456789", 9, CAPTURE_OTHER, FAR, 0,
			ENOPROTOOPT);
}

/* UDP is not sent twice, so this shows that a fresh link loses nothing in either direction. */
static void resolver_is_reached_at_once(void **state)
{
	AUTO_CLOSE int udp = dial(SOCK_DGRAM, 0, NETNS_RESOLVER, NETNS_DNS_PORT);
	struct sockaddr_in peer;

	assert_carries(udp, ns.sockets[NETNS_DNS_UDP]);
	assert_int_equal(getsockname(udp, (struct sockaddr *)&peer, &(socklen_t){ sizeof(peer) }),
			 0);
	assert_int_equal(sendto(ns.sockets[NETNS_DNS_UDP], "x", 1, 0, (struct sockaddr *)&peer,
				sizeof(peer)),
			 1);
	await(udp, POLLIN);

	AUTO_CLOSE int tcp = dial(SOCK_STREAM, 0, NETNS_RESOLVER, NETNS_DNS_PORT);
	await(tcp, POLLOUT);
	await(ns.sockets[NETNS_DNS_TCP], POLLIN);
}

static void overflow_is_counted(void **state)
{
	enum { SENT = 20000 };
	AUTO_CLOSE int fd = dial(SOCK_DGRAM, 0, FAR, 9);
	struct capture_packet p;
	uint32_t seen = 0;

	assert_int_equal(capture_lost(ns.sockets[NETNS_CAPTURE]), 0);
	for (int i = 0; i < SENT; i++) {
		await(fd, POLLOUT);
		assert_int_equal(write(fd, "x", 1), 1);
	}
	while (capture_read(ns.sockets[NETNS_CAPTURE], &p) == 0)
		seen++;
	assert_in_range(seen, 100, SENT - 1);
	assert_in_range(capture_lost(ns.sockets[NETNS_CAPTURE]), 1, SENT - seen);
}

static void ipv6_fails_at_once(void **state)
{
	struct sockaddr_in6 to = { .sin6_family = AF_INET6, .sin6_port = htons(80) };
	AUTO_CLOSE int fd = socket(AF_INET6, SOCK_STREAM | SOCK_NONBLOCK, 0);

	if (fd < 0)
		skip();
	assert_int_equal(inet_pton(AF_INET6, "2001:db8::1", &to.sin6_addr), 1);
	assert_int_equal(connect(fd, (struct sockaddr *)&to, sizeof(to)), -1);
	assert_true(errno == ENETUNREACH || errno == EADDRNOTAVAIL);
}

/* Returns 0, or the kernel's refusal. */
static int flush_rules(void)
{
	struct {
		struct nlmsghdr header;
		struct nfgenmsg body;
	} batch[] = {
		{ { sizeof(*batch), NFNL_MSG_BATCH_BEGIN, NLM_F_REQUEST, 0, 0 },
		  { .res_id = htons(NFNL_SUBSYS_NFTABLES) } },
		{ { sizeof(*batch), NFNL_SUBSYS_NFTABLES << 8 | NFT_MSG_DELTABLE,
		    NLM_F_REQUEST | NLM_F_ACK, 0, 0 },
		  { 0 } },
		{ { sizeof(*batch), NFNL_MSG_BATCH_END, NLM_F_REQUEST, 0, 0 },
		  { .res_id = htons(NFNL_SUBSYS_NFTABLES) } },
	};
	struct {
		struct nlmsghdr header;
		struct nlmsgerr body;
	} ack;

	if (send(ns.sockets[NETNS_CAPTURE], batch, sizeof(batch), 0) < 0 ||
	    recv(ns.sockets[NETNS_CAPTURE], &ack, sizeof(ack), 0) != sizeof(ack) ||
	    ack.header.nlmsg_type != NLMSG_ERROR)
		return -EPROTO;
	return ack.body.error;
}

/* The router, in its own user namespace, holds the socket that loaded the rules. */
static void router_cannot_change_the_rules(void **state)
{
	pid_t router = fork();
	int status;

	if (router == 0)
		_exit(userns_enter(0) ? -flush_rules() : 255);
	assert_int_equal(waitpid(router, &status, 0), router);
	assert_int_equal(status, W_EXITCODE(EPERM, 0));
	assert_int_equal(flush_rules(), 0);
}

static void no_rules_open_nothing(void **state)
{
	assert_int_equal(flush_rules(), 0);

	AUTO_CLOSE int fd = dial(SOCK_STREAM, 0, FAR, RULES_LISTENER_PORT);
	await(fd, POLLOUT);
	assert_int_equal(pending_error(fd), ECONNREFUSED);
	assert_none_admitted();
}

static void router_namespace_has_no_uplink(void **state)
{
	AUTO_CLOSE int router = ioctl(ns.sockets[NETNS_INJECT], SIOCGSKNS);
	int up = 0;

	assert_int_equal(setns(router, CLONE_NEWNET), 0);

	struct if_nameindex *links = if_nameindex();
	for (const struct if_nameindex *link = links; link->if_name; link++) {
		struct ifreq request = { 0 };

		(void)snprintf(request.ifr_name, IFNAMSIZ, "%s", link->if_name);
		assert_int_equal(ioctl(ns.sockets[NETNS_DNS_UDP], SIOCGIFFLAGS, &request), 0);
		if (request.ifr_flags & IFF_UP && !(request.ifr_flags & IFF_LOOPBACK)) {
			assert_string_equal(link->if_name, "sandbox");
			up++;
		}
	}
	if_freenameindex(links);
	assert_int_equal(up, 1);
}

static void missing_feature_is_named(void **state)
{
	AUTO_NETLINK struct netlink nl = { 0 };
	struct error err = { 0 };
	int r;

	assert_int_equal(netlink_open(&nl, NETLINK_ROUTE), 0);
	r = nl_send_sync(nl.sock, nlmsg_alloc_simple(UINT16_MAX, 0));
	assert_int_equal(netlink_check(&nl, r, "test", "the feature (module m)", &err),
			 -EOPNOTSUPP);
	assert_non_null(strstr(err.text, "lacks the feature (module m)"));
}

#define ON_FRESH_LINK(test) cmocka_unit_test_setup_teardown(test, build, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		ON_FRESH_LINK(refused_syn),
		ON_FRESH_LINK(unreachable_syn),
		ON_FRESH_LINK(admitted_syn),
		ON_FRESH_LINK(admission_cannot_be_forged),
		ON_FRESH_LINK(refused_datagrams),
		ON_FRESH_LINK(resolver_is_reached_at_once),
		ON_FRESH_LINK(overflow_is_counted),
		ON_FRESH_LINK(ipv6_fails_at_once),
		ON_FRESH_LINK(router_cannot_change_the_rules),
		ON_FRESH_LINK(no_rules_open_nothing),
		ON_FRESH_LINK(router_namespace_has_no_uplink),
		cmocka_unit_test(missing_feature_is_named),
	};

	if (!userns_enter(CLONE_NEWNET)) {
		perror("cannot make a user namespace; see `agentrun doctor`");
		return 1;
	}
	return cmocka_run_group_tests(tests, NULL, NULL);
}
