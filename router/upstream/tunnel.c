#include "router/upstream/private.h"

#include <string.h>
#include <sys/socket.h>

#include "base/alloc.h"
#include "base/buf.h"
#include "base/text.h"
#include "router/audit.h"
#include "router/credential.h"
#include "router/router.h"

struct tunnel {
	char authority[AUDIT_TARGET_MAX];
	dial_done *done;
	void *arg;

	struct credential_wait wait;
	struct credential *credential;
	struct dial *dial;
	struct addr proxy;
	int fd;
	struct event *io, *timer;
	struct buf request, head;
	size_t sent;
	bool may_fall_back, falls_back; /* to proxy_request.c */
};

/* The proxy's own words go neither to the record nor to the agent: they may quote the password. */
static const struct refusal {
	unsigned status;
	enum dial_outcome outcome;
	const char *error;
} refusals[] = {
	{ 403, DIAL_REFUSED, "the proxy forbids this destination (403)" },
	{ 407, DIAL_UNREACHABLE, "the proxy wants a user and password, or other ones (407)" },
	{ 502, DIAL_UNREACHABLE, "the proxy cannot reach the destination (502)" },
	{ 503, DIAL_UNREACHABLE, "the proxy cannot reach the destination (503)" },
	{ 504, DIAL_UNREACHABLE, "the proxy cannot reach the destination (504)" },
	{ 0, DIAL_UNREACHABLE, "the proxy did not open the tunnel" },
};

void tunnel_cancel(struct tunnel *t)
{
	if (!t)
		return;
	credential_cancel(&t->wait);
	credential_release(t->credential);
	dial_cancel(t->dial);
	router_unwatch(&t->io);
	router_unwatch(&t->timer);
	close_fd(&t->fd);
	if (t->request.data)
		explicit_bzero(t->request.data, t->request.len);
	buf_free(&t->request);
	buf_free(&t->head);
	free(t);
}

static void finish(struct tunnel *t, enum dial_outcome outcome, const char *error)
{
	struct dial_result result = { .outcome = outcome, .addr = t->proxy, .error = error };
	dial_done *done = t->done;
	void *arg = t->arg;

	if (outcome == DIAL_CONNECTED)
		result.fd = take_fd(&t->fd);
	tunnel_cancel(t);
	done(&result, arg);
}

/* Of "HTTP/1.x NNN", or 0. */
static unsigned status_of(const char *head)
{
	const char *rest = text_after(head, "HTTP/1.1 ") ?: text_after(head, "HTTP/1.0 ");

	return rest && strspn(rest, "0123456789") == 3 ? (unsigned)strtoul(rest, NULL, 10) : 0;
}

static void dial_proxy(struct tunnel *t);

static void judge_head(struct tunnel *t)
{
	unsigned status = status_of(buf_str(&t->head));
	const struct refusal *refusal = refusals;

	if (status / 100 == 2) {
		finish(t, DIAL_CONNECTED, NULL);
		return;
	}
	if (status == 403 && t->may_fall_back) {
		t->falls_back = true;
		router_unwatch(&t->io);
		close_fd(&t->fd);
		dial_proxy(t);
		return;
	}
	if (status == 407 && t->credential)
		credential_rejected(t->credential);
	while (refusal->status && refusal->status != status)
		refusal++;
	finish(t, refusal->outcome, refusal->error);
}

static bool head_is_whole(const struct buf *head)
{
	const char *end = buf_str(head) + head->len;

	return head->len >= 3 && end[-1] == '\n' &&
	       (end[-2] == '\n' || (end[-2] == '\r' && end[-3] == '\n'));
}

/* What follows the head is the upstream's, and must stay in the socket. */
static void on_readable(int fd, short what, void *arg)
{
	struct tunnel *t = arg;
	char bytes[1024];
	ssize_t n = recv(fd, bytes, sizeof(bytes), MSG_PEEK), taken = 0;

	if (n < 0 && errno == EAGAIN)
		return;
	while (taken < n && !head_is_whole(&t->head))
		buf_add_char(&t->head, bytes[taken++]);
	if (n <= 0 || recv(fd, bytes, (size_t)taken, 0) != taken)
		finish(t, DIAL_UNREACHABLE, "the proxy hung up");
	else if (head_is_whole(&t->head))
		judge_head(t);
	else if (t->head.len > TUNNEL_HEAD_MAX)
		finish(t, DIAL_UNREACHABLE, "the proxy's answer is too long");
}

static void on_writable(int fd, short what, void *arg)
{
	struct tunnel *t = arg;
	ssize_t n = send(fd, t->request.data + t->sent, t->request.len - t->sent, 0);

	if (n < 0) {
		if (errno != EAGAIN)
			finish(t, DIAL_UNREACHABLE, "the proxy hung up");
		return;
	}
	t->sent += (size_t)n;
	if (t->sent == t->request.len) {
		router_unwatch(&t->io);
		t->io = router_watch(fd, EV_READ | EV_PERSIST, on_readable, t);
	}
}

static void on_dialled(const struct dial_result *result, void *arg)
{
	struct tunnel *t = arg;
	const struct credential *c = t->credential;

	t->dial = NULL;
	if (result->outcome != DIAL_CONNECTED) {
		finish(t, DIAL_UNREACHABLE, "the proxy cannot be reached");
		return;
	}
	t->fd = result->fd;
	t->proxy = result->addr;
	if (t->falls_back) {
		t->fd = proxy_request_start(t->fd, t->authority, take_ptr(t->credential));
		finish(t, t->fd < 0 ? DIAL_UNREACHABLE : DIAL_CONNECTED, "too many connections");
		return;
	}
	buf_printf(&t->request, "CONNECT %s HTTP/1.1\r\nHost: %s\r\n", t->authority, t->authority);
	for (size_t i = 0; c && i < c->names.n; i++)
		buf_printf(&t->request, "%s: %s\r\n", c->names.v[i], c->values.v[i]);
	buf_add_str(&t->request, "\r\n");
	t->io = router_watch(t->fd, EV_WRITE | EV_PERSIST, on_writable, t);
}

static void dial_proxy(struct tunnel *t)
{
	const struct policy_proxy *proxy = &router.policy->network.proxy;
	const struct target target = { PROTO_TCP, proxy->name, proxy->addr, proxy->port };

	t->dial = dial_proxy_itself(&target, on_dialled, t);
}

static void on_credential(struct credential *credential, void *arg)
{
	struct tunnel *t = arg;

	t->credential = credential;
	if (credential->error)
		finish(t, DIAL_UNREACHABLE, "the proxy's password cannot be had");
	else
		dial_proxy(t);
}

static void on_timeout(int fd, short what, void *arg)
{
	finish(arg, DIAL_UNREACHABLE, "the proxy did not answer in time");
}

/* By custom. Any other protocol is better told that the proxy refused it. */
static bool is_plain_http(uint16_t port)
{
	return port == 80 || (port / 1000 == 8 && port != 8443);
}

struct tunnel *tunnel_start(const struct target *upstream, dial_done *done, void *arg)
{
	struct tunnel *t = xmalloc(sizeof(*t));

	*t = (struct tunnel){
		.done = done,
		.arg = arg,
		.wait = { .arrived = on_credential, .arg = t },
		.fd = -1,
		.may_fall_back = is_plain_http(upstream->port),
		.timer = router_timer(on_timeout, t),
	};
	audit_target(upstream, t->authority);
	router_timer_set(t->timer, TUNNEL_TIMEOUT_MS);
	if (router.policy->network.proxy.user)
		t->credential = credential_get(ROUTER_PROXY, &t->wait);
	if (!t->wait.slot)
		dial_proxy(t);
	return t;
}
