#include "router/upstream/private.h"

#include <ares.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "router/dns/message.h"
#include "router/router.h"

struct watched {
	struct event *event;
	LIST_ENTRY(watched) link;
};

struct question {
	uint16_t type; /* 0: the addresses */
	resolve_ares_done *done;
	resolve_records_done *records_done;
	void *arg;
	char name[NAME_TEXT_MAX + 1]; /* with a final dot */
	LIST_ENTRY(question) link;
};

static ares_channel channel;
static struct event *timer;
static LIST_HEAD(, watched) sockets;
static LIST_HEAD(, question) cancelled;

/* The timer runs only while a question is open. */
static void set_timer(void)
{
	struct timeval left;

	if (ares_timeout(channel, NULL, &left))
		router_timer_set(timer, (uint64_t)(left.tv_sec * 1000 + left.tv_usec / 1000 + 1));
	else
		evtimer_del(timer);
}

static void on_event(int fd, short what, void *arg)
{
	ares_process_fd(channel, what & EV_READ ? fd : ARES_SOCKET_BAD,
			what & EV_WRITE ? fd : ARES_SOCKET_BAD);
	set_timer();
}

static void on_socket_state(void *arg, ares_socket_t fd, int readable, int writable)
{
	short what = (short)((readable ? EV_READ : 0) | (writable ? EV_WRITE : 0));
	struct watched *watched;

	LIST_FOREACH(watched, &sockets, link)
		if (event_get_fd(watched->event) == fd)
			break;
	if (watched) {
		LIST_REMOVE(watched, link);
		event_free(watched->event);
		free(watched);
	}
	if (what) {
		watched = xmalloc(sizeof(*watched));
		watched->event = router_watch(fd, (short)(what | EV_PERSIST), on_event, NULL);
		LIST_INSERT_HEAD(&sockets, watched, link);
	}
}

static int set_servers(const struct endpoint *servers, size_t count)
{
	AUTO_FREE struct ares_addr_port_node *nodes = xcalloc(count, sizeof(*nodes));

	for (size_t i = 0; i < count; i++) {
		const struct addr *addr = &servers[i].addr;

		nodes[i].next = i + 1 < count ? &nodes[i + 1] : NULL;
		nodes[i].udp_port = nodes[i].tcp_port = servers[i].port;
		nodes[i].family = addr_is_v4(addr) ? AF_INET : AF_INET6;
		if (addr_is_v4(addr))
			nodes[i].addr.addr4.s_addr = htonl(addr_to_v4(addr));
		else
			memcpy(&nodes[i].addr.addr6, addr->bytes, sizeof(addr->bytes));
	}
	return ares_set_servers_ports(channel, nodes);
}

int resolve_ares_open(const struct endpoint *servers, size_t count, struct error *err)
{
	static char dns_only[] = "b";
	struct ares_options options = {
		.flags = ARES_FLAG_NOSEARCH | ARES_FLAG_NOALIASES,
		.timeout = RESOLVE_TRY_MS,
		.tries = 2,
		.ndomains = 0, /* search.c has them, since it heeds the policy */
		.lookups = dns_only,
		.sock_state_cb = on_socket_state,
	};
	int status = ares_library_init(ARES_LIB_INIT_ALL);

	if (status == ARES_SUCCESS)
		status = ares_init_options(&channel, &options,
					   ARES_OPT_FLAGS | ARES_OPT_TIMEOUTMS | ARES_OPT_TRIES |
						   ARES_OPT_DOMAINS | ARES_OPT_LOOKUPS |
						   ARES_OPT_SOCK_STATE_CB);
	if (status == ARES_SUCCESS && count > 0)
		status = set_servers(servers, count);
	if (status != ARES_SUCCESS)
		return fail(err, EIO, "cannot set up the resolver: %s", ares_strerror(status));
	timer = router_timer(on_event, NULL);
	return 0;
}

static const struct ares_addrinfo_node *next_of(const struct ares_addrinfo_node *node, int family,
						bool same)
{
	while (node && (node->ai_family == family) != same)
		node = node->ai_next;
	return node;
}

/* Lets the families take turns, so that one which does not work costs one delay (RFC 8305). */
static uint64_t collect(const struct ares_addrinfo_node *nodes, struct resolved *out)
{
	int best = nodes->ai_family;
	const struct ares_addrinfo_node *next[2] = { nodes, next_of(nodes, best, false) };
	uint64_t ttl_ms = RESOLVE_TTL_MAX_MS;

	for (size_t turn = 0; (next[0] || next[1]) && out->count < RESOLVE_ADDRS_MAX; turn ^= 1) {
		const struct ares_addrinfo_node *node = next[turn];
		struct endpoint endpoint;

		if (!node)
			continue;
		if (endpoint_from_sockaddr(node->ai_addr, &endpoint))
			out->addrs[out->count++] = endpoint.addr;
		if (node->ai_ttl < (int)(ttl_ms / 1000))
			ttl_ms = node->ai_ttl > 0 ? (uint64_t)node->ai_ttl * 1000 : 0;
		next[turn] = next_of(node->ai_next, best, turn == 0);
	}
	return ttl_ms;
}

static bool is_absence(int status)
{
	return status == ARES_SUCCESS || status == ARES_ENOTFOUND || status == ARES_ENODATA;
}

/* True if the question is kept, to be asked again. */
static bool put_off(struct question *question, int status)
{
	if (status == ARES_ECANCELLED)
		LIST_INSERT_HEAD(&cancelled, question, link);
	return status == ARES_ECANCELLED;
}

static void on_addrinfo(void *arg, int status, int timeouts, struct ares_addrinfo *info)
{
	struct question *question = arg;
	struct resolved answer = { 0 };
	uint64_t ttl_ms = 0;

	if (status == ARES_SUCCESS && info->nodes)
		ttl_ms = collect(info->nodes, &answer);
	if (answer.count == 0) {
		answer.error = ares_strerror(status == ARES_SUCCESS ? ARES_ENODATA : status);
		answer.absent = is_absence(status);
	}
	if (info)
		ares_freeaddrinfo(info);
	if (put_off(question, status))
		return;
	question->done(&answer, ttl_ms, question->arg);
	free(question);
}

static void on_reply(void *arg, int status, int timeouts, unsigned char *reply, int len)
{
	struct question *question = arg;
	struct resolved_records answer = { 0 };

	if (put_off(question, status))
		return;
	if (status == ARES_SUCCESS)
		status = records_parse(question->type, reply, len, &answer);
	answer.failed = !is_absence(status);
	question->records_done(&answer, question->arg);
	records_free(&answer);
	free(question);
}

#pragma GCC diagnostic ignored "-Wdeprecated-declarations" /* c-ares 1.18 has only ares_query() */

static void send_question(struct question *question)
{
	const struct ares_addrinfo_hints hints = { .ai_family = AF_UNSPEC,
						   .ai_socktype = SOCK_STREAM };

	if (question->type)
		ares_query(channel, question->name, DNS_CLASS_IN, question->type, on_reply,
			   question);
	else
		ares_getaddrinfo(channel, question->name, NULL, &hints, on_addrinfo, question);
	set_timer();
}

static void ask(const char *name, struct question question)
{
	struct question *kept = xmalloc(sizeof(*kept));

	*kept = question;
	snprintf(kept->name, sizeof(kept->name), "%s.", name);
	send_question(kept);
}

void resolve_ares_ask(const char *name, resolve_ares_done *done, void *arg)
{
	ask(name, (struct question){ .done = done, .arg = arg });
}

void resolve_records(const char *name, uint16_t type, resolve_records_done *done, void *arg)
{
	ask(name, (struct question){ .type = type, .records_done = done, .arg = arg });
}

/* c-ares keeps its servers for as long as a question is open. */
void resolve_ares_set_servers(const struct endpoint *servers, size_t count)
{
	struct question *question;
	int status;

	ares_cancel(channel);
	status = set_servers(servers, count);
	if (status != ARES_SUCCESS)
		channel_fail("cannot change the resolver: %s", ares_strerror(status));
	while ((question = LIST_FIRST(&cancelled))) {
		LIST_REMOVE(question, link);
		send_question(question);
	}
}
