#include "gateway/http1/pool.h"

#include <string.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "gateway/exchange/private.h"
#include "gateway/recording/recording.h"
#include "gateway/tls/tls.h"
#include "router/router.h"

/* The most recently used comes first. */
static TAILQ_HEAD(links, link) idle = TAILQ_HEAD_INITIALIZER(idle);
static size_t idle_count;
static struct event *sweeper;

static void close_link(struct link *link, bool clean)
{
	dial_cancel(link->dial);
	router_unwatch(&link->timer);
	if (clean)
		wire_shut_down(&link->wire);
	wire_close(&link->wire, clean);
	http1_reader_free(&link->reader);
	policy_free(link->policy);
	free((char *)link->peer.name);
	free(link->authority);
	free(link);
}

static struct link *unlist(struct link *link)
{
	TAILQ_REMOVE(&idle, link, idle);
	idle_count--;
	return link;
}

static void on_sweep(int fd, short what, void *arg)
{
	uint64_t now = clock_now_ms();
	struct link *oldest;

	/* Those that are nearly due go too, so that one wake-up serves a burst of requests. */
	while ((oldest = TAILQ_LAST(&idle, links)) &&
	       now - oldest->idle_since_ms >= POOL_IDLE_MS * 3 / 4)
		close_link(unlist(oldest), true);
	if (oldest)
		router_timer_set(sweeper, oldest->idle_since_ms + POOL_IDLE_MS - now);
}

static void on_wire(void *arg)
{
	struct link *link = arg;

	if (link->x)
		exchange_wake(link->x);
	else if (!wire_is_quiet(&link->wire))
		close_link(unlist(link), true);
}

static void on_handshake_timeout(int fd, short what, void *arg)
{
	struct link *link = arg;

	if (link->x && !link->reused && wire_in_handshake(&link->wire))
		exchange_fail(link->x, 504, "the upstream did not finish its TLS handshake");
}

static void on_dialled(const struct dial_result *result, void *arg)
{
	struct link *link = arg;
	char address[ADDR_TEXT_MAX];
	AUTO_FREE char *why = NULL;

	link->dial = NULL;
	if (result->outcome == DIAL_DENIED) {
		audit_set_text(exchange_notes(link->x), "address",
			       addr_format(&result->addr, address));
		why = xasprintf("the upstream's address is refused: %s", result->denial.reason);
		exchange_refuse(link->x, 403, &result->denial, why);
		return;
	}
	if (result->outcome != DIAL_CONNECTED) {
		why = xasprintf("cannot connect to the upstream: %s", result->error);
		exchange_fail(link->x, 502, why);
		return;
	}
	wire_open(&link->wire, result->fd, on_wire, link);
	if (link->tls) {
		wire_secure(&link->wire, tls_connect(&link->peer));
		link->timer = router_timer(on_handshake_timeout, link);
		router_timer_set(link->timer, POOL_HANDSHAKE_MS);
	}
	link->connected = true;
	link->x->private->flow->peer = link->address = result->addr;
	exchange_wake(link->x);
}

static struct link *open_link(struct exchange *x, const struct target *peer, bool tls)
{
	struct link *link = xmalloc(sizeof(*link));
	char text[AUDIT_TARGET_MAX];

	audit_target(peer, text);
	if (peer->port == (tls ? 443 : 80))
		*strrchr(text, ':') = '\0';
	*link = (struct link){
		.x = x,
		.authority = xstrdup(text),
		.policy = policy_hold((struct policy *)x->policy),
		.service = x->service,
		.peer = *peer,
		.tls = tls,
		.dial = (x->verdict.may_detour ? dial_avoiding_services : dial_start)(
			&x->private->now.upstream, on_dialled, link),
	};
	if (peer->name)
		link->peer.name = xstrdup(peer->name);
	return link;
}

static bool leads_to(const struct link *link, const struct service *service,
		     const struct target *peer, bool tls)
{
	if (link->service != service || link->tls != tls || link->peer.port != peer->port)
		return false;
	if (link->peer.name && peer->name)
		return strcmp(link->peer.name, peer->name) == 0;
	return !link->peer.name && !peer->name && addr_equal(&link->peer.addr, &peer->addr);
}

struct link *pool_take(struct exchange *x, enum pool_wish wish)
{
	const struct service_upstream *pinned = &x->service->upstream;
	bool tls = pinned->url ? pinned->tls : x->request.tls;
	/* Under a `map`, the server hears the name that the client used. */
	struct target peer = x->service == &tape_service ? x->target : x->private->now.upstream;

	peer.name = pinned->host.name ?: peer.name; /* "localhost" is dialled by address */
	for (struct link *link = TAILQ_FIRST(&idle), *next; link && wish != POOL_NEW; link = next) {
		next = TAILQ_NEXT(link, idle);
		if (link->policy != x->policy || !leads_to(link, x->service, &peer, tls))
			continue;
		unlist(link);
		if (wish == POOL_FRESH && (clock_now_ms() - link->idle_since_ms > POOL_FRESH_MS ||
					   !wire_is_quiet(&link->wire))) {
			close_link(link, true);
			continue;
		}
		link->x = x;
		link->reused = true;
		link->request = (struct link_request){ 0 };
		x->private->flow->peer = link->address;
		return link;
	}
	return open_link(x, &peer, tls);
}

void pool_return(struct link *link, bool reusable)
{
	if (!reusable) {
		close_link(link, link->request.complete && wire_unsent(&link->wire) == 0);
		return;
	}
	if (idle_count == POOL_IDLE_MAX)
		close_link(unlist(TAILQ_LAST(&idle, links)), true);
	router_unwatch(&link->timer); /* of its handshake */
	link->x = NULL;
	link->idle_since_ms = clock_now_ms();
	TAILQ_INSERT_HEAD(&idle, link, idle);
	idle_count++;
	sweeper = sweeper ?: router_timer(on_sweep, NULL);
	if (!evtimer_pending(sweeper, NULL))
		router_timer_set(sweeper, POOL_IDLE_MS);
}

void pool_close_idle(void)
{
	while (!TAILQ_EMPTY(&idle))
		close_link(unlist(TAILQ_FIRST(&idle)), true);
}
