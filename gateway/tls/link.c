#include "gateway/tls/link.h"

#include <string.h>

#include "base/alloc.h"
#include "router/relay/flow.h"
#include "router/router.h"

/* The most recently used comes first. */
static TAILQ_HEAD(sites, site) sites = TAILQ_HEAD_INITIALIZER(sites);
static size_t unlinked_count;

static bool leads_to(const struct site *site, const struct destination *to)
{
	const struct target *a = &site->to.peer, *b = &to->peer;

	if (site->to.service != to->service || site->to.tls != to->tls || a->port != b->port)
		return false;
	if (a->name && b->name)
		return strcmp(a->name, b->name) == 0;
	return !a->name && !b->name && addr_equal(&a->addr, &b->addr);
}

static void free_site(struct site *site)
{
	TAILQ_REMOVE(&sites, site, recent);
	unlinked_count--;
	policy_free(site->policy);
	free((char *)site->to.peer.name);
	free((char *)site->to.dialled.name);
	free(site->authority);
	free(site);
}

static void forget_old_sites(void)
{
	for (struct site *site = TAILQ_LAST(&sites, sites), *newer; site; site = newer) {
		newer = TAILQ_PREV(site, sites, recent);
		if (site->links == 0 &&
		    (unlinked_count >= SITES_KEPT || site->policy != router.policy))
			free_site(site);
	}
}

static struct site *new_site(const struct policy *policy, const struct destination *to)
{
	struct site *site = xmalloc(sizeof(*site));
	char text[AUDIT_TARGET_MAX];

	forget_old_sites();
	*site = (struct site){
		.to = *to,
		.authority = xstrdup(upstream_authority(&to->peer, to->tls, text)),
		.policy = policy_hold((struct policy *)policy),
	};
	if (to->peer.name)
		site->to.peer.name = xstrdup(to->peer.name);
	if (to->dialled.name)
		site->to.dialled.name = xstrdup(to->dialled.name);
	unlinked_count++;
	return site;
}

struct site *site_find(const struct policy *policy, const struct destination *to)
{
	struct site *site = TAILQ_FIRST(&sites);

	while (site && (site->policy != policy || !leads_to(site, to)))
		site = TAILQ_NEXT(site, recent);
	if (site)
		TAILQ_REMOVE(&sites, site, recent);
	else
		site = new_site(policy, to);
	TAILQ_INSERT_HEAD(&sites, site, recent);
	return site;
}

static void finish(struct link *link)
{
	router_unwatch(&link->timer);
	link->done(link, NULL, link->arg);
}

static void on_connection(void *arg)
{
	struct link *link = arg;

	if (link->conn.ssl && connection_handshake(&link->conn))
		finish(link);
}

static void on_timeout(int fd, short what, void *arg)
{
	finish(arg);
}

static void on_connected(int fd, short what, void *arg)
{
	struct link *link = arg;

	router_unwatch(&link->timer);
	if (!link->site->to.tls) {
		finish(link);
		return;
	}
	connection_start_tls(&link->conn, tls_connect(&link->site->to.peer, link->versions));
	link->timer = router_timer(on_timeout, link);
	router_timer_set(link->timer, LINK_HANDSHAKE_MS);
	on_connection(link);
}

static void on_dialled(const struct dial_result *result, void *arg)
{
	struct link *link = arg;

	link->dial = NULL;
	if (result->outcome != DIAL_CONNECTED) {
		link->done(link, result, link->arg);
		return;
	}
	link->address = result->addr;
	connection_open(&link->conn, result->fd, on_connection, link);
	on_connected(result->fd, 0, link);
}

struct link *
link_open(struct site *site, unsigned versions, struct flow *flow,
	  void (*done)(struct link *link, const struct dial_result *failure, void *arg), void *arg)
{
	struct link *link = xmalloc(sizeof(*link));

	if (site->links++ == 0)
		unlinked_count--;
	*link = (struct link){
		.site = site,
		.versions = versions,
		.done = done,
		.arg = arg,
	};
	if (flow && flow->upstream_fd >= 0) {
		link->address = flow->peer;
		connection_open(&link->conn, take_fd(&flow->upstream_fd), on_connection, link);
		link->timer = router_timer(on_connected, link);
		router_timer_set(link->timer, 0);
	} else {
		link->dial =
			dial_start(&site->to.dialled, site->to.avoid_services, on_dialled, link);
	}
	return link;
}

void link_fail_exchange(const struct link *link, const struct dial_result *failure,
			struct exchange *x)
{
	const struct connection *conn = &link->conn;

	if (failure) {
		upstream_not_connected(x, failure);
		return;
	}
	upstream_note_address(x, &link->address);
	if (tls_distrusted(conn->ssl))
		upstream_fail(x, "the upstream's certificate is not trusted (see network.ca)",
			      conn->error);
	else if (conn->ended)
		upstream_fail(x, "the upstream broke off",
			      conn->error ?: "it closed the connection");
	else
		exchange_fail(x, 504, "the upstream did not finish its TLS handshake");
}

void link_close(struct link *link, bool clean)
{
	dial_cancel(link->dial);
	router_unwatch(&link->timer);
	if (clean)
		connection_shut_down(&link->conn);
	connection_close(&link->conn, clean);
	if (--link->site->links == 0)
		unlinked_count++;
	free(link);
}
