#include "router/upstream/dial.h"

#include <linux/tcp.h>
#include <netinet/in.h>
#include <string.h>

#include "base/alloc.h"
#include "router/router.h"
#include "router/upstream/private.h"
#include "router/upstream/resolve.h"

/* The agent's own keep-alives end at the router, and a NAT forgets a silent connection. */
#define KEEPALIVE_IDLE_S 60

struct attempt {
	struct dial *dial;
	struct addr addr;
	struct event *event; /* while it is connecting; holds the socket */
};

struct dial {
	struct target upstream; /* owns its name */
	dial_done *done;
	void *arg;

	bool is_proxy, may_tunnel, avoids_services;
	struct service_lookup *service_lookup;
	struct tunnel *tunnel;
	struct resolve_wait lookup;
	struct event *timer;
	struct attempt *attempts;
	size_t count, started, connecting;
	int error; /* the most telling errno so far */
};

static int attempt_take_socket(struct attempt *attempt)
{
	int fd = event_get_fd(attempt->event);

	router_unwatch(&attempt->event);
	attempt->dial->connecting--;
	return fd;
}

void dial_cancel(struct dial *dial)
{
	if (!dial)
		return;
	for (size_t i = 0; i < dial->started; i++)
		if (dial->attempts[i].event)
			close(attempt_take_socket(&dial->attempts[i]));
	resolve_cancel(&dial->lookup);
	tunnel_cancel(dial->tunnel);
	service_lookup_cancel(dial->service_lookup);
	event_free(dial->timer);
	free(dial->attempts);
	free((char *)dial->upstream.name);
	free(dial);
}

static void finish(struct dial *dial, struct dial_result result)
{
	dial_done *done = dial->done;
	void *arg = dial->arg;

	dial_cancel(dial);
	done(&result, arg);
}

/* A host that refused was reached, which says more than a family without a route does. */
static void note_error(struct dial *dial, int error)
{
	if (dial->error != ECONNREFUSED)
		dial->error = error;
}

static void give_up(struct dial *dial)
{
	finish(dial,
	       (struct dial_result){
		       .outcome = dial->error == ECONNREFUSED ? DIAL_REFUSED : DIAL_UNREACHABLE,
		       .error = strerror(dial->error),
	       });
}

static bool tune_tcp(int fd)
{
	static const int on = 1, idle = KEEPALIVE_IDLE_S;

	return setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on)) == 0 &&
	       setsockopt(fd, IPPROTO_TCP, TCP_KEEPIDLE, &idle, sizeof(idle)) == 0 &&
	       setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &on, sizeof(on)) == 0;
}

static int start_connecting(enum proto proto, const struct endpoint *to)
{
	const int type = proto == PROTO_UDP ? SOCK_DGRAM : SOCK_STREAM;
	struct sockaddr_storage address;
	socklen_t len = endpoint_to_sockaddr(to, &address);
	AUTO_CLOSE int fd = socket(address.ss_family, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	if (fd < 0 || (type == SOCK_STREAM && !tune_tcp(fd)))
		return -errno;
	/* As on the sandbox's link, there is no network to be paced for. */
	if (type == SOCK_STREAM && addr_is_loopback(&to->addr))
		setsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, "reno", sizeof("reno"));
	if (connect(fd, (struct sockaddr *)&address, len) < 0 && errno != EINPROGRESS)
		return -errno;
	return take_fd(&fd);
}

static void on_connect(int fd, short what, void *arg);

static void try_next(struct dial *dial)
{
	while (dial->started < dial->count) {
		struct attempt *attempt = &dial->attempts[dial->started++];
		int fd = start_connecting(dial->upstream.proto,
					  &(struct endpoint){ attempt->addr, dial->upstream.port });

		if (fd < 0) {
			note_error(dial, -fd);
			continue;
		}
		attempt->event = router_watch(fd, EV_WRITE, on_connect, attempt);
		dial->connecting++;
		break;
	}
	if (dial->connecting == 0)
		give_up(dial);
	else
		router_timer_set(dial->timer,
				 dial->started < dial->count ? DIAL_STAGGER_MS : DIAL_TIMEOUT_MS);
}

/*
 * A server may accept, speak and reset before we look. That connection was made, and what it sent
 * is still to be read, so the error is left on the socket for the reader to find.
 */
static int connect_error(int fd)
{
	struct tcp_info info = { 0 };
	socklen_t len = sizeof(info);
	int error = 0;

	if (getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &len) == 0 && info.tcpi_bytes_acked > 0)
		return 0; /* the SYN counts as a byte */
	len = sizeof(error);
	return getsockopt(fd, SOL_SOCKET, SO_ERROR, &error, &len) < 0 ? errno : error;
}

static void on_connect(int fd, short what, void *arg)
{
	struct attempt *attempt = arg;
	int error = connect_error(attempt_take_socket(attempt));

	if (error == 0) {
		finish(attempt->dial, (struct dial_result){ .outcome = DIAL_CONNECTED,
							    .fd = fd,
							    .addr = attempt->addr });
		return;
	}
	close(fd);
	note_error(attempt->dial, error);
	try_next(attempt->dial);
}

static void add_attempt(struct dial *dial, const struct addr *addr)
{
	dial->attempts[dial->count++] = (struct attempt){ .dial = dial, .addr = *addr };
}

static void on_tunnel(const struct dial_result *result, void *arg)
{
	struct dial *dial = arg;

	dial->tunnel = NULL;
	finish(dial, *result);
}

static void start_tunnel(struct dial *dial)
{
	resolve_cancel(&dial->lookup);
	evtimer_del(dial->timer);
	dial->tunnel = tunnel_start(&dial->upstream, on_tunnel, dial);
}

/* A private address that the policy means is on this side of the proxy. */
static void start_attempts(struct dial *dial)
{
	bool tunnel = dial->may_tunnel;

	for (size_t i = 0; tunnel && i < dial->count; i++) {
		const struct addr *addr = &dial->attempts[i].addr;

		tunnel = !addr_is_private(addr) && host_addresses_near(addr)->n == 0;
	}
	if (tunnel)
		start_tunnel(dial);
	else
		try_next(dial);
}

static struct verdict claimed_by(const struct rule *claim)
{
	return (struct verdict){ .reason = REASON_CLAIMED, .rule = claim->text };
}

static void on_service_lookup(const struct rule *claim, void *arg)
{
	struct dial *dial = arg;

	dial->service_lookup = NULL;
	if (claim)
		finish(dial, (struct dial_result){ DIAL_DENIED, .addr = dial->upstream.addr,
						   .denial = claimed_by(claim),
						   .error = REASON_CLAIMED });
	else
		start_attempts(dial);
}

/* Behind a proxy, look-ups may only time out. */
static void start_by_address(struct dial *dial)
{
	if (dial->avoids_services && !dial->may_tunnel)
		dial->service_lookup =
			service_lookup_start(&dial->upstream.addr, on_service_lookup, dial);
	else
		start_attempts(dial);
}

static struct verdict judge_address(const struct dial *dial, const struct addr *addr)
{
	const struct rule *claim = decide_claim(router.policy, &(struct target){ .addr = *addr });

	if (claim && dial->avoids_services)
		return claimed_by(claim);
	if (dial->is_proxy)
		return (struct verdict){ .allow = true, .reason = REASON_ALLOWED };
	return decide_resolved(router.policy, &dial->upstream, addr, host_addresses_near(addr));
}

static void on_resolved(const struct resolved *answer, void *arg)
{
	struct dial *dial = arg;
	struct dial_result denied = { .outcome = DIAL_DENIED };

	/* Behind a proxy, the host may know no outside name. */
	if (answer->count == 0 && dial->may_tunnel) {
		start_tunnel(dial);
		return;
	}
	if (answer->count == 0) {
		finish(dial, (struct dial_result){ DIAL_UNREACHABLE, .error = answer->error });
		return;
	}
	dial->attempts = xcalloc(answer->count, sizeof(*dial->attempts));
	for (size_t i = 0; i < answer->count; i++) {
		const struct addr *addr = &answer->addrs[i];
		struct verdict verdict = judge_address(dial, addr);
		bool tripwire = strcmp(verdict.reason, REASON_TRIPWIRE) == 0;

		if (verdict.allow) {
			add_attempt(dial, addr);
		} else if (tripwire || !denied.error) {
			denied.addr = *addr;
			denied.denial = verdict;
			denied.error = verdict.reason;
		}
		if (tripwire) {
			dial->count = 0;
			break;
		}
	}
	if (dial->count == 0)
		finish(dial, denied);
	else
		start_attempts(dial);
}

static void on_timer(int fd, short what, void *arg)
{
	struct dial *dial = arg;

	if (dial->lookup.waiting) {
		start_tunnel(dial);
	} else if (dial->started == 0 && dial->count > 0) {
		start_by_address(dial);
	} else if (dial->started < dial->count) {
		try_next(dial);
	} else if (dial->started > 0) {
		note_error(dial, ETIMEDOUT);
		give_up(dial);
	} else {
		if (dial->may_tunnel)
			router_timer_set(dial->timer, DIAL_PROXIED_LOOKUP_MS);
		resolve_start(dial->upstream.name, &dial->lookup);
	}
}

struct dial *dial_start(const struct target *upstream, bool avoid_services, dial_done *done,
			void *arg)
{
	struct dial *dial = xmalloc(sizeof(*dial));

	*dial = (struct dial){
		.upstream = *upstream,
		.avoids_services = avoid_services,
		.done = done,
		.arg = arg,
		.may_tunnel = decide_uses_proxy(router.policy, upstream),
		.lookup = { .answered = on_resolved, .arg = dial },
		.timer = router_timer(on_timer, dial),
	};
	if (upstream->name) {
		dial->upstream.name = xstrdup(upstream->name);
	} else {
		dial->attempts = xmalloc(sizeof(*dial->attempts));
		add_attempt(dial, &upstream->addr);
	}
	event_active(dial->timer, EV_TIMEOUT, 0);
	return dial;
}

struct dial *dial_proxy_itself(const struct target *proxy, dial_done *done, void *arg)
{
	struct dial *dial = dial_start(proxy, false, done, arg);

	dial->is_proxy = true;
	dial->may_tunnel = false;
	return dial;
}
