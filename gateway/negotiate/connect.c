/*
 * A request goes on in the version that it came in, if its server speaks that, and else in the
 * other. What a server speaks is learnt from the first connections to it.
 */
#include "base/alloc.h"
#include "gateway/http1/pool.h"
#include "gateway/http2/http2.h"
#include "gateway/negotiate/negotiate.h"

/* A connection that is being made. If it may turn out to be HTTP/2, many can wait for it. */
struct attempt {
	struct link *link;
	unsigned versions;
	TAILQ_HEAD(, link_wait) waits;
	LIST_ENTRY(attempt) shared;
};

static LIST_HEAD(, attempt) shared_attempts;

static bool comes_with_http2(const struct request *request)
{
	return request->http2 || fields_are_grpc(&request->fields);
}

/* What a new connection for @x is to offer. */
static unsigned versions_for(const struct exchange *x, const struct site *site)
{
	const struct request *request = &x->request;

	if (request->upgrade.len > 0 || site->lacks == VERSION_HTTP2)
		return VERSION_HTTP1;
	if (site->lacks == VERSION_HTTP1)
		return VERSION_HTTP2;
	if (site->to.tls && comes_with_http2(request))
		return VERSION_ANY;
	/* Only a server that is offered both can show that it has HTTP/2 alone. */
	if (site->to.tls)
		return site->speaks || exchange_is_observed(x) ? VERSION_HTTP1 : VERSION_ANY;
	/* In the clear there is no asking, so HTTP/2 is tried only where the client counts on it.
	 */
	if (fields_are_grpc(&request->fields) || (request->http2 && !request->tls))
		return VERSION_HTTP2;
	return VERSION_HTTP1;
}

static bool wants_http2(const struct exchange *x, const struct site *site)
{
	unsigned versions = versions_for(x, site);

	return versions == VERSION_HTTP2 ||
	       (versions == VERSION_ANY && comes_with_http2(&x->request));
}

/* Notes what the handshake showed. Returns the connection's version, or 0 if it is of no use. */
static unsigned learn(struct link *link, unsigned offered)
{
	struct site *site = link->site;
	const struct connection *conn = &link->conn;
	unsigned version = conn->ended ? 0 : tls_version(conn->ssl);

	if (!site->to.tls)
		return offered;
	site->opaque = tls_distrusted(conn->ssl) || tls_wants_certificate(conn->ssl);
	if (offered == VERSION_HTTP1 && site->speaks == VERSION_HTTP2 && !site->lacks && !version &&
	    (!connection_in_handshake(conn) || conn->no_shared_protocol)) {
		site->lacks = VERSION_HTTP1;
		return 0;
	}
	if (conn->ended || connection_in_handshake(conn))
		return 0;
	version = version ?: VERSION_HTTP1;
	site->speaks |= version;
	if (version == VERSION_HTTP1 && offered & VERSION_HTTP2)
		site->lacks = VERSION_HTTP2;
	return version;
}

static void free_attempt(struct attempt *attempt)
{
	if (attempt->versions & VERSION_HTTP2)
		LIST_REMOVE(attempt, shared);
	free(attempt);
}

/* The first that waited gets the connection, if it suits. The others look again. */
static void hand_out(struct link *link, unsigned version, struct link_wait *first)
{
	struct exchange *x = first->x;

	if (!x && version == VERSION_HTTP1) {
		connection_hand_over(&link->conn, first->done, first->arg);
		first->made = link;
		return;
	}
	if (x && version == VERSION_HTTP2 && !wants_http2(x, link->site))
		x = NULL;
	(version == VERSION_HTTP2 ? http2_pool_adopt : pool_adopt)(link, x);
	if (x)
		free(first);
}

static void on_link(struct link *link, const struct dial_result *failure, void *arg)
{
	struct attempt *attempt = arg;
	struct link_wait *first = TAILQ_FIRST(&attempt->waits), *wait;
	unsigned version = failure ? 0 : learn(link, attempt->versions);

	TAILQ_FOREACH(wait, &attempt->waits, link) {
		wait->attempt = NULL;
		wait->no_handshake = !failure && !version;
		wait->done(wait->arg);
		if (!version && wait->x &&
		    (failure || versions_for(wait->x, link->site) & attempt->versions))
			link_fail_exchange(link, failure, wait->x);
	}
	free_attempt(attempt);
	if (version)
		hand_out(link, version, first);
	else
		link_close(link, false);
}

static struct attempt *find_attempt(const struct site *site, unsigned versions)
{
	struct attempt *attempt;

	LIST_FOREACH(attempt, &shared_attempts, shared)
		if (attempt->link->site == site && attempt->versions == versions)
			break;
	return attempt;
}

void link_wait_start(struct link_wait *wait, struct site *site, unsigned versions)
{
	struct attempt *attempt = wait->x ? find_attempt(site, versions) : NULL;

	if (!attempt) {
		attempt = xmalloc(sizeof(*attempt));
		*attempt = (struct attempt){
			.link = link_open(site, versions, wait->flow, on_link, attempt),
			.versions = versions,
			.waits = TAILQ_HEAD_INITIALIZER(attempt->waits),
		};
		if (versions & VERSION_HTTP2)
			LIST_INSERT_HEAD(&shared_attempts, attempt, shared);
	}
	wait->attempt = attempt;
	TAILQ_INSERT_TAIL(&attempt->waits, wait, link);
}

void link_wait_cancel(struct link_wait *wait)
{
	struct attempt *attempt = take_ptr(wait->attempt);

	if (!attempt)
		return;
	TAILQ_REMOVE(&attempt->waits, wait, link);
	if (!TAILQ_EMPTY(&attempt->waits))
		return;
	link_close(attempt->link, false);
	free_attempt(attempt);
}

static void wake(void *x)
{
	exchange_wake(x);
}

static bool step(struct exchange *x)
{
	struct link_wait *wait = x->origin_state;
	struct site *site;

	if (wait && wait->attempt)
		return false;
	free(take_ptr(x->origin_state));
	site = site_find(x->policy, upstream_of(x));
	if (wants_http2(x, site) ? http2_pool_take(site, x) :
				   !upstream_is_retrying(x) && pool_take(site, x))
		return true;
	x->origin_state = wait = xmalloc(sizeof(*wait));
	*wait = (struct link_wait){ .x = x, .done = wake, .arg = x };
	link_wait_start(wait, site, versions_for(x, site));
	return false;
}

static void release(struct exchange *x)
{
	if (x->origin_state)
		link_wait_cancel(x->origin_state);
	free(x->origin_state);
}

const struct exchange_origin connecting_origin = { step, release, .remote = true };

void close_idle_connections(void)
{
	pool_close_idle();
	http2_pool_close_idle();
}
