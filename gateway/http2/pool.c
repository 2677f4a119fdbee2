/* HTTP/2 connections to upstream servers. Any exchange for the same site may use one. */
#include "gateway/http2/pool.h"

#include "base/alloc.h"
#include "gateway/http2/http2.h"
#include "router/router.h"

/* The newest comes first. */
static TAILQ_HEAD(http2_servers, http2_server) servers = TAILQ_HEAD_INITIALIZER(servers);
static size_t idle_count;

static void close_server(struct http2_server *server)
{
	bool clean = !server->lost && connection_unsent(server->session.conn) == 0;

	TAILQ_REMOVE(&servers, server, pooled);
	idle_count--;
	nghttp2_session_del(server->session.ng);
	link_close(server->link, clean);
	event_free(server->wake_event);
	event_free(server->timer);
	free(server);
}

void http2_server_wake(struct http2_server *server)
{
	event_active(server->wake_event, EV_TIMEOUT, 0);
}

static void on_connection(void *arg)
{
	http2_server_wake(arg);
}

/* In the clear, the server may know only HTTP/1, and would read a request's frames as that. */
bool http2_server_is_ready(const struct http2_server *server)
{
	return server->session.greeted || server->link->site->to.tls;
}

static void wake_streams(struct http2_server *server)
{
	struct upstream_stream *s;

	LIST_FOREACH(s, &server->streams, link)
		exchange_wake(s->x);
}

static void lose(struct http2_server *server, const char *why)
{
	if (!http2_server_is_ready(server))
		server->link->site->lacks = VERSION_HTTP2;
	server->lost = why;
	wake_streams(server);
}

static uint32_t stream_limit(const struct http2_server *server)
{
	uint32_t known = server->link->site->streams_max;

	if (known && !server->session.greeted)
		return known;
	return nghttp2_session_get_remote_settings(server->session.ng,
						   NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS);
}

static void pump(struct http2_server *server)
{
	struct session *session = &server->session;
	bool was_ready = http2_server_is_ready(server), progress;

	do {
		progress = session_receive(session);
		progress |= session_send(session);
	} while (progress || connection_flush(session->conn));
	if (session->greeted)
		server->link->site->streams_max = stream_limit(server);
	if (session_is_over(session))
		lose(server, session->error ?: session->conn->error ?: "it closed the connection");
	else if (was_ready != http2_server_is_ready(server))
		wake_streams(server);
}

static void on_wake(int fd, short what, void *arg)
{
	struct http2_server *server = arg;

	if (!server->lost)
		pump(server);
	if (server->stream_count == 0 && (server->lost || idle_count > HTTP2_POOL_IDLE_MAX))
		close_server(server);
}

static void on_timer(int fd, short what, void *arg)
{
	struct http2_server *server = arg;

	if (server->stream_count == 0)
		close_server(server);
	else if (!server->lost && !http2_server_is_ready(server))
		lose(server, "it did not answer");
}

void http2_server_add(struct http2_server *server, struct upstream_stream *s)
{
	s->server = server;
	s->reused = server->used;
	server->used = true;
	LIST_INSERT_HEAD(&server->streams, s, link);
	if (server->stream_count++ == 0)
		idle_count--;
}

void http2_server_remove(struct upstream_stream *s)
{
	struct http2_server *server = s->server;

	LIST_REMOVE(s, link);
	if (--server->stream_count > 0)
		return;
	idle_count++;
	router_timer_set(server->timer, LINK_IDLE_MS);
	http2_server_wake(server);
}

void http2_pool_adopt(struct link *link, struct exchange *x)
{
	struct http2_server *server = xmalloc(sizeof(*server));

	*server = (struct http2_server){
		.session.conn = &link->conn,
		.link = link,
		.wake_event = router_timer(on_wake, server),
		.timer = router_timer(on_timer, server),
	};
	session_open(&server->session);
	connection_hand_over(&link->conn, on_connection, server);
	TAILQ_INSERT_HEAD(&servers, server, pooled);
	idle_count++;
	router_timer_set(server->timer, LINK_HANDSHAKE_MS);
	http2_server_wake(server);
	if (x)
		upstream_stream_start(server, x);
}

static bool has_room(const struct http2_server *server)
{
	return !server->lost &&
	       server->stream_count < MIN(stream_limit(server), HTTP2_STREAMS_MAX) &&
	       nghttp2_session_check_request_allowed(server->session.ng);
}

bool http2_pool_take(const struct site *site, struct exchange *x)
{
	struct http2_server *server;

	TAILQ_FOREACH(server, &servers, pooled) {
		if (server->link->site == site && has_room(server)) {
			upstream_stream_start(server, x);
			return true;
		}
	}
	return false;
}

void http2_pool_close_idle(void)
{
	for (struct http2_server *server = TAILQ_FIRST(&servers), *next; server; server = next) {
		next = TAILQ_NEXT(server, pooled);
		if (server->stream_count == 0)
			close_server(server);
	}
}
