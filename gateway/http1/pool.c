#include "gateway/http1/pool.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "router/router.h"

/* The most recently used comes first. */
static TAILQ_HEAD(servers, server) idle = TAILQ_HEAD_INITIALIZER(idle);
static size_t idle_count;
static struct event *sweeper;

static void close_server(struct server *server, bool clean)
{
	link_close(server->link, clean);
	http1_reader_free(&server->reader);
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
	       now - oldest->idle_since_ms >= LINK_IDLE_MS * 3 / 4)
		close_server(unlist(oldest), true);
	if (oldest)
		router_timer_set(sweeper, oldest->idle_since_ms + LINK_IDLE_MS - now);
}

static void on_connection(void *arg)
{
	struct server *server = arg;

	if (server->x)
		exchange_wake(server->x);
	else if (!connection_is_quiet(&server->link->conn))
		close_server(unlist(server), true);
}

static void lend(struct server *server, struct exchange *x)
{
	server->x = x;
	server->request = (struct server_request){ 0 };
	x->origin = &http1_origin;
	x->origin_state = server;
	upstream_note_address(x, &server->link->address);
}

void pool_adopt(struct link *link, struct exchange *x)
{
	struct server *server = xmalloc(sizeof(*server));

	*server = (struct server){ .link = link };
	connection_hand_over(&link->conn, on_connection, server);
	if (x)
		lend(server, x);
	else
		pool_return(server, true);
}

static bool is_fresh(struct server *server)
{
	return clock_now_ms() - server->idle_since_ms <= POOL_FRESH_MS &&
	       connection_is_quiet(&server->link->conn);
}

bool pool_take(const struct site *site, struct exchange *x)
{
	for (struct server *server = TAILQ_FIRST(&idle), *next; server; server = next) {
		next = TAILQ_NEXT(server, idle);
		if (server->link->site != site)
			continue;
		unlist(server);
		if (upstream_is_repeatable(x) || is_fresh(server)) {
			server->reused = true;
			lend(server, x);
			return true;
		}
		close_server(server, true);
	}
	return false;
}

void pool_return(struct server *server, bool reusable)
{
	if (!reusable) {
		close_server(server, server->request.complete &&
					     connection_unsent(&server->link->conn) == 0);
		return;
	}
	if (idle_count == POOL_IDLE_MAX)
		close_server(unlist(TAILQ_LAST(&idle, servers)), true);
	server->x = NULL;
	server->idle_since_ms = clock_now_ms();
	TAILQ_INSERT_HEAD(&idle, server, idle);
	idle_count++;
	sweeper = sweeper ?: router_timer(on_sweep, NULL);
	if (!evtimer_pending(sweeper, NULL))
		router_timer_set(sweeper, LINK_IDLE_MS);
}

void pool_close_idle(void)
{
	while (!TAILQ_EMPTY(&idle))
		close_server(unlist(TAILQ_FIRST(&idle)), true);
}
