/*
 * The client's side is one end of a socket pair, so that the relay and the gateway take it for any
 * upstream. Only the first request goes to the proxy, with the judged host in its URL and word to
 * close: a proxy will fetch whatever it is asked for, so it must never find a second one.
 */
#include "router/upstream/private.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <string.h>
#include <sys/socket.h>

#include "base/alloc.h"
#include "base/text.h"
#include "router/credential.h"
#include "router/router.h"
#include "router/sniff/sniff.h"

#define QUEUED_MAX 262144
#define QUOTE_MIN 8
#define OPENING_LEN 2 /* of the quote: these bytes come from the user's name */

struct proxy_request {
	char *authority;
	struct credential *credential; /* or NULL */
	const char *quote;	       /* in its header's value */
	size_t quote_len;
	struct bufferevent *client, *proxy;
	struct sniff sniff;
	struct buf head;
	bool head_sent, proxy_ended;
};

static void end(struct proxy_request *r)
{
	bufferevent_free(r->client);
	bufferevent_free(r->proxy);
	credential_release(r->credential);
	sniff_release(&r->sniff);
	buf_free(&r->head);
	free(r->authority);
	free(r);
}

static bool is_for_the_hop(const char *line)
{
	return text_after_nocase(line, "connection:") || text_after_nocase(line, "proxy-");
}

/* The sniffer has found the head sound. False for a target that is no path or http URL. */
static bool send_head(struct proxy_request *r, struct evbuffer *out)
{
	const struct credential *c = r->credential;
	char *rest = r->head.data + strspn(r->head.data, "\r\n");
	char *line = strsep(&rest, "\n"), *method = strsep(&line, " ");
	const char *url = line ? text_after_nocase(line, "http://") : NULL;
	const char *path = url ? url + strcspn(url, "/ ") : line;

	if (!path || *path != '/' || strcasecmp(method, "CONNECT") == 0)
		return false;
	evbuffer_add_printf(out, "%s http://%s%.*s\r\n", method, r->authority,
			    (int)strcspn(path, "\r"), path);
	while ((line = strsep(&rest, "\n")) && *line && *line != '\r')
		if (!is_for_the_hop(line))
			evbuffer_add_printf(out, "%.*s\r\n", (int)strcspn(line, "\r"), line);
	for (size_t i = 0; c && i < c->names.n; i++)
		evbuffer_add_printf(out, "%s: %s\r\n", c->names.v[i], c->values.v[i]);
	return evbuffer_add_printf(out, "Connection: close\r\n\r\n") > 0;
}

static bool take_head(struct proxy_request *r, struct cursor *in, struct evbuffer *out)
{
	enum sniff_status status = sniff_feed(&r->sniff, in->at, in->left);
	size_t len = status == SNIFF_MORE ? in->left : in->left - r->sniff.unread;

	buf_add(&r->head, in->at, len);
	(void)!cursor_skip(in, len);
	if (status == SNIFF_MORE)
		return true;
	r->head_sent = true;
	return r->sniff.protocol == SNIFF_HTTP && status != SNIFF_MALFORMED &&
	       strlen(r->head.data) == r->head.len && send_head(r, out);
}

static bool take_body(struct proxy_request *r, struct cursor in, struct evbuffer *out)
{
	const struct cursor all = in;

	return http_body_feed(&r->sniff.body, &in) &&
	       evbuffer_add(out, all.at, all.left - in.left) == 0;
}

static void pace(struct bufferevent *from, struct evbuffer *to)
{
	if (evbuffer_get_length(to) > QUEUED_MAX)
		bufferevent_disable(from, EV_READ);
	else
		bufferevent_enable(from, EV_READ);
}

static void pump_up(struct bufferevent *unused, void *arg)
{
	struct proxy_request *r = arg;
	struct evbuffer *from = bufferevent_get_input(r->client);
	struct evbuffer *to = bufferevent_get_output(r->proxy);
	const size_t len = evbuffer_get_length(from);
	struct cursor in = cursor_of(evbuffer_pullup(from, -1), len);

	if (len > 0 && ((!r->head_sent && !take_head(r, &in, to)) ||
			(r->head_sent && !take_body(r, in, to)))) {
		end(r);
		return;
	}
	evbuffer_drain(from, len);
	pace(r->client, to);
}

/*
 * How many of the last bytes could be the start of the quote. The agent sees this, and can have a
 * guess echoed, so it depends on nothing of the password.
 */
static size_t undecided(const struct proxy_request *r, const char *data, size_t len)
{
	size_t held = 0;

	for (size_t n = 1; n <= len && n < r->quote_len; n++) {
		const char *at = data + len - n;

		if (!ascii_is_alnum(*at) && *at != '+' && *at != '/')
			break;
		if (memcmp(at, r->quote, MIN(n, OPENING_LEN)) == 0)
			held = n;
	}
	return held;
}

/* A proxy's error page may quote the request, and with it the password. */
static void pump_down(struct bufferevent *unused, void *arg)
{
	struct proxy_request *r = arg;
	struct evbuffer *from = bufferevent_get_input(r->proxy);
	struct evbuffer *to = bufferevent_get_output(r->client);
	const size_t len = evbuffer_get_length(from);
	const char *data = (const char *)evbuffer_pullup(from, -1);
	const char *quoted = r->quote && len ? memmem(data, len, r->quote, r->quote_len) : NULL;
	size_t held = r->quote && !r->proxy_ended ? undecided(r, data, len) : 0;

	evbuffer_remove_buffer(from, to, quoted ? (size_t)(quoted - data) : len - held);
	if (quoted) {
		evbuffer_drain(from, len);
		bufferevent_disable(r->proxy, EV_READ);
		r->proxy_ended = true;
	}
	if (!r->proxy_ended)
		pace(r->proxy, to);
	else if (evbuffer_get_length(to) == 0)
		end(r);
}

static void on_proxy_event(struct bufferevent *stream, short what, void *arg)
{
	struct proxy_request *r = arg;

	r->proxy_ended |= !!(what & BEV_EVENT_READING);
	pump_down(stream, r);
}

/* A client may shut its side once its request is whole, and still await the response. */
static void on_client_event(struct bufferevent *stream, short what, void *arg)
{
	struct proxy_request *r = arg;

	if (what != (BEV_EVENT_EOF | BEV_EVENT_READING) || !r->head_sent ||
	    r->sniff.body.state != BODY_OVER)
		end(r);
}

/* Up to the first character that a page might escape. */
static void note_quote(struct proxy_request *r)
{
	r->quote = strchr(r->credential->values.v[0], ' ') + 1;
	r->quote_len = strcspn(r->quote, "+/=");
	if (r->quote_len < QUOTE_MIN)
		r->quote_len = strcspn(r->quote, "=");
}

int proxy_request_start(int proxy_fd, const char *authority, struct credential *credential)
{
	static const struct timeval patience = { .tv_sec = PROXY_REQUEST_SILENCE_S };
	struct proxy_request *r;
	int pair[2];

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, pair) < 0) {
		close(proxy_fd);
		credential_release(credential);
		return -1;
	}
	r = xmalloc(sizeof(*r));
	*r = (struct proxy_request){
		.authority = xstrdup(authority),
		.credential = credential,
		.client = allocated(
			bufferevent_socket_new(router.base, pair[1], BEV_OPT_CLOSE_ON_FREE)),
		.proxy = allocated(
			bufferevent_socket_new(router.base, proxy_fd, BEV_OPT_CLOSE_ON_FREE)),
	};
	if (credential)
		note_quote(r);
	bufferevent_setcb(r->client, pump_up, pump_down, on_client_event, r);
	bufferevent_setcb(r->proxy, pump_down, pump_up, on_proxy_event, r);
	bufferevent_set_timeouts(r->proxy, &patience, NULL);
	bufferevent_enable(r->client, EV_READ);
	bufferevent_enable(r->proxy, EV_READ);
	return pair[0];
}
