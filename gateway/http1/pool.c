#include "gateway/http1/pool.h"

#include <string.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "gateway/tls/tls.h"
#include "router/router.h"

/* The most recently used comes first. */
static TAILQ_HEAD(servers, server) idle = TAILQ_HEAD_INITIALIZER(idle);
static size_t idle_count;
static struct event *sweeper;

static void close_server(struct server *server, bool clean)
{
	dial_cancel(server->dial);
	router_unwatch(&server->timer);
	if (clean)
		connection_shut_down(&server->conn);
	connection_close(&server->conn, clean);
	http1_reader_free(&server->reader);
	policy_free(server->policy);
	free((char *)server->peer.name);
	free(server->authority);
	free(server);
}

static struct server *unlist(struct server *server)
{
	TAILQ_REMOVE(&idle, server, idle);
	idle_count--;
	return server;
}

static void on_sweep(int fd, short what, void *arg)
{
	uint64_t now = clock_now_ms();
	struct server *oldest;

	/* Those that are nearly due go too, so that one wake-up serves a burst of requests. */
	while ((oldest = TAILQ_LAST(&idle, servers)) &&
	       now - oldest->idle_since_ms >= POOL_IDLE_MS * 3 / 4)
		close_server(unlist(oldest), true);
	if (oldest)
		router_timer_set(sweeper, oldest->idle_since_ms + POOL_IDLE_MS - now);
}

static void on_connection(void *arg)
{
	struct server *server = arg;

	if (server->x)
		exchange_wake(server->x);
	else if (!connection_is_quiet(&server->conn))
		close_server(unlist(server), true);
}

static void on_handshake_timeout(int fd, short what, void *arg)
{
	struct server *server = arg;

	if (server->x && !server->reused && connection_in_handshake(&server->conn))
		exchange_fail(server->x, 504, "the upstream did not finish its TLS handshake");
}

static void on_dialled(const struct dial_result *result, void *arg)
{
	struct server *server = arg;

	server->dial = NULL;
	if (!upstream_connected(server->x, result))
		return;
	connection_open(&server->conn, result->fd, on_connection, server);
	if (server->tls) {
		connection_start_tls(&server->conn, tls_connect(&server->peer));
		server->timer = router_timer(on_handshake_timeout, server);
		router_timer_set(server->timer, POOL_HANDSHAKE_MS);
	}
	server->connected = true;
	server->address = result->addr;
	exchange_wake(server->x);
}

static struct server *open_server(struct exchange *x, const struct target *peer, bool tls)
{
	struct server *server = xmalloc(sizeof(*server));
	char text[AUDIT_TARGET_MAX];

	*server = (struct server){
		.x = x,
		.authority = xstrdup(upstream_authority(peer, tls, text)),
		.policy = policy_hold((struct policy *)x->policy),
		.service = x->service,
		.peer = *peer,
		.tls = tls,
		.dial = upstream_dial(x, on_dialled, server),
	};
	if (peer->name)
		server->peer.name = xstrdup(peer->name);
	return server;
}

static bool leads_to(const struct server *server, const struct service *service,
		     const struct target *peer, bool tls)
{
	if (server->service != service || server->tls != tls || server->peer.port != peer->port)
		return false;
	if (server->peer.name && peer->name)
		return strcmp(server->peer.name, peer->name) == 0;
	return !server->peer.name && !peer->name && addr_equal(&server->peer.addr, &peer->addr);
}

struct server *pool_take(struct exchange *x, enum pool_reuse reuse)
{
	const struct target peer = upstream_peer(x);
	const bool tls = upstream_uses_tls(x);

	for (struct server *server = TAILQ_FIRST(&idle), *next; server && reuse != POOL_NEW;
	     server = next) {
		next = TAILQ_NEXT(server, idle);
		if (server->policy != x->policy || !leads_to(server, x->service, &peer, tls))
			continue;
		unlist(server);
		if (reuse == POOL_FRESH &&
		    (clock_now_ms() - server->idle_since_ms > POOL_FRESH_MS ||
		     !connection_is_quiet(&server->conn))) {
			close_server(server, true);
			continue;
		}
		server->x = x;
		server->reused = true;
		server->request = (struct server_request){ 0 };
		upstream_note_address(x, &server->address);
		return server;
	}
	return open_server(x, &peer, tls);
}

void pool_return(struct server *server, bool reusable)
{
	if (!reusable) {
		close_server(server,
			     server->request.complete && connection_unsent(&server->conn) == 0);
		return;
	}
	if (idle_count == POOL_IDLE_MAX)
		close_server(unlist(TAILQ_LAST(&idle, servers)), true);
	router_unwatch(&server->timer); /* of its handshake */
	server->x = NULL;
	server->idle_since_ms = clock_now_ms();
	TAILQ_INSERT_HEAD(&idle, server, idle);
	idle_count++;
	sweeper = sweeper ?: router_timer(on_sweep, NULL);
	if (!evtimer_pending(sweeper, NULL))
		router_timer_set(sweeper, POOL_IDLE_MS);
}

void pool_close_idle(void)
{
	while (!TAILQ_EMPTY(&idle))
		close_server(unlist(TAILQ_FIRST(&idle)), true);
}
