/* A connection from the agent, until it is known which version of HTTP is to have it. */
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "gateway/exchange/downstream.h"
#include "gateway/http1/client.h"
#include "gateway/http1/pool.h"
#include "gateway/http2/http2.h"
#include "gateway/negotiate/negotiate.h"
#include "gateway/recording/recording.h"
#include "gateway/tap/tap.h"
#include "router/router.h"
#include "router/sniff/sniff.h"

#define TLS_HANDSHAKE_RECORD 0x16
#define PEEK_MAX 64

struct client {
	struct flow *flow;
	struct connection conn;
	struct tls_pose pose;
	struct link_wait probe;
	struct event *wake_event, *deadline;
	bool probed, winding_down, clean;
	struct tap *tap; /* one of these three, once that is known */
	struct http1_client *http1;
	struct http2_client *http2;
};

static size_t client_count;

static void wake(void *arg)
{
	event_active(((struct client *)arg)->wake_event, EV_TIMEOUT, 0);
}

static void start_http(struct client *c, bool http2)
{
	router_unwatch(&c->wake_event);
	router_unwatch(&c->deadline);
	close_fd(&c->flow->upstream_fd);
	if (c->probe.made)
		pool_adopt(take_ptr(c->probe.made), NULL);
	if (http2)
		c->http2 = http2_client_start(&c->conn, c->flow);
	else
		c->http1 = http1_client_start(&c->conn, c->flow);
	if (c->winding_down)
		client_wind_down(c);
}

static void leave_tap(void *arg)
{
	struct client *c = arg;

	tap_free(take_ptr(c->tap), NULL);
	start_http(c, false);
}

/* A monitor must see a request whole before any of it leaves, which a tap does not promise. */
static void start_http1(struct client *c)
{
	bool needs_approval = router.policy->monitor.approve == APPROVE_YES;

	if (record_mode.mode != RECORDING_RECORD ||
	    exchange_judge_connection(&c->flow->target).service != &unnamed_service ||
	    (needs_approval && (!c->conn.ssl || tls_version(c->conn.ssl)))) {
		start_http(c, false);
		return;
	}
	router_unwatch(&c->wake_event);
	router_unwatch(&c->deadline);
	c->tap = tap_start(&c->conn, c->flow, take_ptr(c->probe.made),
			   needs_approval ? leave_tap : NULL, c);
	if (c->winding_down)
		client_wind_down(c);
}

static void shake_hands(struct client *c)
{
	if (!connection_handshake(&c->conn))
		return;
	if (c->conn.ended || tls_version(c->conn.ssl) == VERSION_HTTP2)
		start_http(c, !c->conn.ended);
	else
		start_http1(c);
}

static void start_tls(struct client *c, bool prefer_http2)
{
	c->pose =
		(struct tls_pose){ &c->flow->target, prefer_http2 ? VERSION_HTTP2 : VERSION_HTTP1 };
	connection_start_tls(&c->conn, tls_accept(&c->pose));
	if (!c->winding_down)
		router_timer_set(c->deadline, CLIENT_HEAD_MS);
	shake_hands(c);
}

/* Leaves the connection to the router, which relays it as if nothing were recorded. */
static void give_back(struct client *c)
{
	struct flow *flow = c->flow;
	int fd = connection_give_back(&c->conn);

	client_free(c, NULL);
	record_mode_pass(flow, fd);
}

/* Recording is to change nothing, so the server is asked first, and the client gets its answer. */
static void mirror_upstream(struct client *c, const struct verdict *verdict)
{
	const struct destination to = upstream_destination(&c->flow->target, verdict, true);
	struct site *site = site_find(router.policy, &to);
	bool may_use_http2 = c->flow->offers & SNIFF_OFFERS_HTTP2 && site->lacks != VERSION_HTTP2;

	if (site->opaque || c->probe.no_handshake ||
	    (!may_use_http2 && site->lacks == VERSION_HTTP1)) {
		give_back(c);
	} else if (c->probed || site->speaks & (may_use_http2 ? VERSION_HTTP2 : VERSION_ANY)) {
		start_tls(c, may_use_http2 && site->speaks & VERSION_HTTP2);
	} else {
		c->probed = true;
		c->probe = (struct link_wait){ .done = wake, .arg = c, .flow = c->flow };
		link_wait_start(&c->probe, site,
				may_use_http2	? VERSION_ANY :
				c->flow->offers ? VERSION_HTTP1 :
						  0);
	}
}

static void greet_tls(struct client *c)
{
	const struct verdict verdict = exchange_judge_connection(&c->flow->target);

	if (verdict.service != &unnamed_service)
		start_tls(c, verdict.service && verdict.service->prefer == PREFER_HTTP2);
	else if (record_mode.mode == RECORDING_REPLAY)
		start_tls(c, player_spoke_http2(&c->flow->target));
	else
		mirror_upstream(c, &verdict);
}

static void greet_plain(struct client *c, const char *first, size_t len)
{
	bool http2 = text_after(first, HTTP2_PREFACE_START);
	struct sniff sniff = { 0 };

	/* It is refused as usual, but a client that speaks no HTTP/1 is not answered in it. */
	c->conn.unwritable = !http2 && sniff_feed(&sniff, first, len) == SNIFF_OTHER;
	sniff_release(&sniff);
	if (http2 || c->conn.unwritable)
		start_http(c, http2);
	else
		start_http1(c);
}

static void on_wake(int fd, short what, void *arg)
{
	struct client *c = arg;
	char first[PEEK_MAX] = "";
	ssize_t len;

	if (c->conn.ssl) {
		shake_hands(c);
	} else if (c->probed) {
		if (!c->probe.attempt)
			greet_tls(c);
	} else if ((len = connection_peek(&c->conn, first, sizeof(first) - 1)) >= 0) {
		if (*first == TLS_HANDSHAKE_RECORD)
			greet_tls(c);
		else
			greet_plain(c, first, (size_t)len);
	}
}

static void on_deadline(int fd, short what, void *arg)
{
	struct client *c = arg;

	c->clean = !c->conn.ssl;
	flow_cut(c->flow, c->clean ? NULL : "the TLS handshake was not finished");
}

struct client *client_start(int fd, struct flow *flow)
{
	struct client *c;

	if (client_count == CLIENTS_MAX)
		return NULL;
	client_count++;
	c = xmalloc(sizeof(*c));
	*c = (struct client){
		.flow = flow,
		.wake_event = router_timer(on_wake, c),
		.deadline = router_timer(on_deadline, c),
	};
	connection_open(&c->conn, fd, wake, c);
	return c;
}

void client_wind_down(struct client *c)
{
	c->winding_down = true;
	if (c->http1)
		http1_client_wind_down(c->http1);
	else if (c->http2)
		http2_client_wind_down(c->http2);
	else if (c->tap)
		tap_wind_down(c->tap);
	else
		router_timer_set(c->deadline, CLIENT_WIND_DOWN_MS);
}

void client_free(struct client *c, const char *why)
{
	if (c->http1)
		c->clean = http1_client_free(c->http1, why);
	else if (c->http2)
		c->clean = http2_client_free(c->http2, why);
	else if (c->tap)
		c->clean = tap_free(c->tap, why);
	if (c->probe.made)
		link_close(c->probe.made, true);
	link_wait_cancel(&c->probe);
	connection_close(&c->conn, c->clean);
	router_unwatch(&c->wake_event);
	router_unwatch(&c->deadline);
	client_count--;
	free(c);
}
