#include "router/dns/dns.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <sys/queue.h>
#include <unistd.h>

#include "base/alloc.h"
#include "router/relay/flow.h"
#include "router/router.h"

/* Replies that a TCP client has not taken. Past this, its queries are left unread. */
#define UNSENT_MAX 16384
#define UNANSWERED_MAX 16

struct client {
	struct bufferevent *stream;
	uint64_t number;
	size_t unanswered;
	bool ended; /* it has sent its last query */
	TAILQ_ENTRY(client) link;
};

static void on_accept(struct listener *l, int fd, const struct endpoint *from);

static struct event *udp_event;
static struct listener listener = { .accepted = on_accept };
static TAILQ_HEAD(, client) clients = TAILQ_HEAD_INITIALIZER(clients);
static size_t client_count;
static uint64_t last_number;

void dns_send(const struct dns_asker *asker, const struct dns_reply *reply)
{
	const uint16_t prefix = htons((uint16_t)reply->len);
	struct client *client;

	if (!asker->client && udp_event)
		sendto(event_get_fd(udp_event), reply->bytes, reply->len, 0,
		       (const struct sockaddr *)&asker->from, sizeof(asker->from));
	TAILQ_FOREACH(client, &clients, link) {
		if (client->number != asker->client)
			continue;
		client->unanswered--;
		if (bufferevent_write(client->stream, &prefix, sizeof(prefix)) < 0 ||
		    bufferevent_write(client->stream, reply->bytes, reply->len) < 0)
			out_of_memory();
	}
}

static void answer_datagrams(int fd, int max)
{
	for (int i = 0; i < max; i++) {
		uint8_t query[DNS_QUERY_MAX];
		struct dns_asker asker = { 0 };
		ssize_t n = recvfrom(fd, query, sizeof(query), 0, (struct sockaddr *)&asker.from,
				     &(socklen_t){ sizeof(asker.from) });

		if (n < 0)
			return;
		dns_answer(query, (size_t)n, &asker);
	}
}

static void on_datagram(int fd, short what, void *arg)
{
	answer_datagrams(fd, ROUTER_TURN_MAX);
}

static void drop(struct client *client)
{
	TAILQ_REMOVE(&clients, client, link);
	client_count--;
	bufferevent_free(client->stream);
	free(client);
}

/* Each message follows its length. Returns 1 for one answered, 0 for none yet, -1 to hang up. */
static int answer_next(struct client *client)
{
	struct evbuffer *in = bufferevent_get_input(client->stream);
	uint8_t query[DNS_QUERY_MAX];
	uint16_t prefix;
	size_t len;

	if (evbuffer_copyout(in, &prefix, sizeof(prefix)) != sizeof(prefix))
		return 0;
	len = ntohs(prefix);
	if (len > sizeof(query))
		len = 0; /* and so is recorded as malformed */
	if (evbuffer_get_length(in) - sizeof(prefix) < len)
		return 0;
	evbuffer_drain(in, sizeof(prefix));
	evbuffer_remove(in, query, len);
	client->unanswered++;
	return dns_answer(query, len, &(struct dns_asker){ .client = client->number }) ? 1 : -1;
}

/* Called when there is more to read, and when all has been written. */
static void serve(struct bufferevent *stream, void *arg)
{
	struct client *client = arg;
	struct evbuffer *out = bufferevent_get_output(stream);
	int r = 1;

	while (r > 0 && evbuffer_get_length(out) < UNSENT_MAX &&
	       client->unanswered < UNANSWERED_MAX)
		r = answer_next(client);
	if (r < 0 || (client->ended && client->unanswered == 0 && evbuffer_get_length(out) == 0))
		drop(client);
	else if (r > 0)
		bufferevent_disable(stream, EV_READ);
	else if (!client->ended)
		bufferevent_enable(stream, EV_READ);
}

static void on_client_event(struct bufferevent *stream, short what, void *arg)
{
	struct client *client = arg;

	client->ended = true;
	if (what == (BEV_EVENT_EOF | BEV_EVENT_READING))
		serve(stream, client);
	else
		drop(client);
}

static void on_accept(struct listener *l, int fd, const struct endpoint *from)
{
	static const struct timeval idle = { .tv_sec = DNS_TCP_IDLE_S };
	static const int on = 1;
	struct bufferevent *stream = bufferevent_socket_new(router.base, fd, BEV_OPT_CLOSE_ON_FREE);
	struct client *client;

	if (!stream) {
		close(fd);
		return;
	}
	if (client_count == DNS_TCP_MAX)
		drop(TAILQ_FIRST(&clients));
	client = xmalloc(sizeof(*client));
	*client = (struct client){ .stream = stream, .number = ++last_number };
	TAILQ_INSERT_TAIL(&clients, client, link);
	client_count++;

	setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
	bufferevent_setcb(stream, serve, serve, on_client_event, client);
	bufferevent_set_timeouts(stream, &idle, &idle);
	if (bufferevent_enable(stream, EV_READ) < 0)
		drop(client);
}

void dns_start(int udp_fd, int tcp_fd)
{
	if (router.policy->network.addresses == ADDRESSES_REAL &&
	    record_mode.mode == RECORDING_REPLAY)
		stand_ins_start_at(STAND_IN_FIRST_PUBLIC);
	udp_event = router_watch(udp_fd, EV_READ | EV_PERSIST, on_datagram, NULL);
	listener_start(&listener, tcp_fd);
}

void dns_stop(void)
{
	answer_datagrams(event_get_fd(udp_event), ROUTER_LAST_TURN_MAX);
	router_unwatch(&udp_event);
	listener_stop(&listener);
	for (struct client *client = TAILQ_FIRST(&clients), *next; client; client = next) {
		next = TAILQ_NEXT(client, link);
		drop(client);
	}
}
