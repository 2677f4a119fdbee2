#include "launcher/links/router_link.h"

#include <endian.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/json.h"
#include "base/msg.h"
#include "base/text.h"
#include "policy/policy.h"
#include "protocol/router.h"
#include "protocol/schema.h"

/* The most messages in one turn of the loop, so that a flood delays no timer. */
#define TURN_MAX 8

enum phase { STARTING = 1 << 0, SERVING = 1 << 1, FINISHED = 1 << 2, CLOSED = 1 << 3 };

struct router_link {
	int channel;
	struct event *readable, *writable;
	const struct router_callbacks *callbacks;
	void *arg;
	struct router_page *page;

	enum phase phase;
	uint64_t received, committed, acknowledged; /* batches */
	bool commit_failed, authority_due;
	bool finish_wanted, finish_sent;
};

/* False if the channel is full. The reader finds out about any other failure, and its cause. */
static bool try_send(struct router_link *link, enum router_message type, const void *payload,
		     size_t len)
{
	if (msg_send(link->channel, type, payload, len, NULL, 0) != -EAGAIN)
		return true;
	event_add(link->writable, NULL);
	return false;
}

static void send_what_is_due(struct router_link *link)
{
	uint64_t batches = htobe64(link->committed);

	if (link->phase & (FINISHED | CLOSED))
		return;
	if (link->acknowledged < link->committed &&
	    try_send(link, ROUTER_ACK, &batches, sizeof(batches)))
		link->acknowledged = link->committed;
	if (link->finish_wanted && !link->finish_sent)
		link->finish_sent = try_send(link, ROUTER_FINISH, NULL, 0);
}

static void on_writable(int fd, short what, void *arg)
{
	send_what_is_due(arg);
}

static int on_authority(struct router_link *link, const struct msg *msg, struct error *err)
{
	if (!link->authority_due)
		return fail(err, EBADMSG, "the router sent a certificate that nobody awaits");
	link->authority_due = false;
	link->callbacks->authority((const char *)msg->data, link->arg);
	return 0;
}

static int on_request(struct router_link *link, const struct msg *msg, struct error *err)
{
	return link->callbacks->request(msg->type, msg->data, link->arg, err);
}

static int on_ready(struct router_link *link, const struct msg *msg, struct error *err)
{
	if (link->authority_due) /* it opens no TLS, but the builder waits */
		link->callbacks->authority("", link->arg);
	link->phase = SERVING;
	link->callbacks->ready(link->arg);
	return 0;
}

static int on_event(struct router_link *link, const char *text, size_t len, struct error *err)
{
	AUTO_JSON json_t *event = NULL;
	int r = 0;

	if (router_event_is_routine(text, len))
		link->callbacks->routine_event(text, len, link->arg);
	else if ((r = router_event_parse(text, len, &event, err)) == 0)
		link->callbacks->event(event, link->arg);
	return r;
}

static int on_events(struct router_link *link, const struct msg *msg, struct error *err)
{
	const char *at = (const char *)msg->data, *end = at + msg->len;

	while (at < end) {
		const char *newline = memchr(at, '\n', (size_t)(end - at));
		int r;

		if (!newline)
			return fail(err, EBADMSG, "the router sent part of an event");
		r = on_event(link, at, (size_t)(newline - at), err);
		if (r < 0)
			return r;
		at = newline + 1;
	}
	link->received++;
	return 0;
}

static int on_join(struct router_link *link, const struct msg *msg, struct error *err)
{
	struct router_join request;

	if (msg->len != sizeof(request))
		return fail(err, EBADMSG, "the router sent part of a request");
	memcpy(&request, msg->data, sizeof(request));
	request.host[sizeof(request.host) - 1] = '\0';
	return link->finish_wanted ? 0 :
				     link->callbacks->request(msg->type, &request, link->arg, err);
}

static int on_failed(struct router_link *link, const struct msg *msg, struct error *err)
{
	AUTO_FREE char *text = text_escape(msg->data, msg->len);

	return fail(err, EIO, "the router failed: %s", text);
}

static int on_finished(struct router_link *link, const struct msg *msg, struct error *err)
{
	if (!link->finish_sent)
		return fail(err, EBADMSG, "the router finished before it was asked to");
	link->phase = FINISHED;
	return 0;
}

static const struct report {
	enum router_message type;
	unsigned phases;
	int (*handle)(struct router_link *link, const struct msg *msg, struct error *err);
} reports[] = {
	{ ROUTER_AUTHORITY, STARTING, on_authority },
	{ ROUTER_READY, STARTING, on_ready },
	{ ROUTER_EVENTS, SERVING, on_events },
	{ ROUTER_JOIN, SERVING, on_join },
	{ ROUTER_NEED_CREDENTIAL, SERVING, on_request },
	{ ROUTER_POLICY_SET, SERVING, on_request },
	{ ROUTER_FAILED, STARTING | SERVING, on_failed },
	{ ROUTER_FINISHED, STARTING | SERVING, on_finished },
};

/* 0 after one message, -EAGAIN when none waits. */
static int receive(struct router_link *link, struct error *err)
{
	static struct msg msg;
	int r = msg_recv(link->channel, &msg);

	if (r == -EAGAIN)
		return r;
	if (r == -EPIPE)
		return fail(err, EPIPE, "the router died");
	if (r < 0)
		return fail(err, -r, "cannot hear the router: %s", strerror(-r));
	msg_close_fds(&msg);

	for (size_t i = 0; i < ARRAY_LEN(reports); i++)
		if (reports[i].type == msg.type && (reports[i].phases & link->phase))
			return reports[i].handle(link, &msg, err);
	return fail(err, EBADMSG, "unexpected message %u from the router", msg.type);
}

static void commit(struct router_link *link)
{
	if (link->committed == link->received || link->commit_failed)
		return;
	if (link->callbacks->commit(link->arg) == 0)
		link->committed = link->received;
	else
		link->commit_failed = true;
}

static void on_readable(int fd, short what, void *arg)
{
	struct router_link *link = arg;
	struct error err = { 0 };
	int r = 0;

	for (int i = 0; i < TURN_MAX && r == 0 && link->phase != FINISHED; i++)
		r = receive(link, &err);
	commit(link);
	if ((r == 0 || r == -EAGAIN) && link->phase != FINISHED) {
		send_what_is_due(link);
		return;
	}
	link->phase = CLOSED;
	event_del(link->readable);
	event_del(link->writable);
	shutdown(link->channel, SHUT_RDWR);
	link->callbacks->closed(r < 0 ? err.text : NULL, link->arg);
}

/* Sealed, so that the router cannot shrink it and make a read of ours fault. */
static int make_page(struct router_link *link, struct error *err)
{
	AUTO_CLOSE int fd = memfd_create("agentrun-activity", MFD_CLOEXEC | MFD_ALLOW_SEALING);
	void *page;

	if (fd < 0 || ftruncate(fd, sizeof(*link->page)) < 0 ||
	    fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) < 0)
		return fail_errno(err, "cannot make the router's activity page");
	page = mmap(NULL, sizeof(*link->page), PROT_READ, MAP_SHARED, fd, 0);
	if (page == MAP_FAILED)
		return fail_errno(err, "cannot map the router's activity page");
	link->page = page;
	return take_fd(&fd);
}

/* A policy can be larger than any message. */
static int make_policy_file(const struct policy *policy, struct error *err)
{
	AUTO_FREE char *text = policy_format(policy);
	int fd = memory_file("agentrun-policy", text, strlen(text));

	return fd < 0 ? fail_errno(err, "cannot hand the policy to the router") : fd;
}

/* A router that has already gone is left to the reader, which learns why. */
static int send_setup(struct router_link *link, enum router_message type, const char *text,
		      const int *fds, size_t count, struct error *err)
{
	int r = msg_send(link->channel, type, text, strlen(text), fds, count);

	if (r < 0 && r != -EPIPE)
		return fail(err, -r, "cannot write to the router: %s", strerror(-r));
	return 0;
}

static int configure(struct router_link *link, const struct policy *policy, const char *run_id,
		     struct error *err)
{
	AUTO_CLOSE int page = make_page(link, err);
	AUTO_CLOSE int text = page < 0 ? page : make_policy_file(policy, err);

	if (text < 0)
		return text;
	return send_setup(link, ROUTER_CONFIGURE, run_id, (int[]){ page, text }, 2, err);
}

int router_link_new(struct event_base *base, int channel, const struct policy *policy,
		    const char *run_id, const struct router_callbacks *callbacks, void *arg,
		    struct router_link **out, struct error *err)
{
	struct router_link *link = xmalloc(sizeof(*link));
	int r;

	*link = (struct router_link){
		.channel = channel,
		.readable = event_new(base, channel, EV_READ | EV_PERSIST, on_readable, link),
		.writable = event_new(base, channel, EV_WRITE, on_writable, link),
		.callbacks = callbacks,
		.arg = arg,
		.phase = STARTING,
		.authority_due = policy_opens_tls(policy),
	};
	if (!link->readable || !link->writable || evutil_make_socket_nonblocking(channel) < 0 ||
	    event_add(link->readable, NULL) < 0)
		r = fail_errno(err, "cannot watch the channel to the router");
	else
		r = configure(link, policy, run_id, err);
	if (r < 0) {
		router_link_free(link);
		return r;
	}
	*out = link;
	return 0;
}

int router_link_give_sockets(struct router_link *link, const int *fds, size_t count,
			     struct error *err)
{
	return send_setup(link, ROUTER_SOCKETS, "", fds, count, err);
}

struct router_activity router_link_activity(const struct router_link *link)
{
	struct router_activity activity = { .waiting = link->page->waiting > 0 };
	uint64_t last_ms = link->page->last_ms, now = clock_now_ms();

	activity.last_ms = last_ms < now ? last_ms : now;
	activity.bytes_up = link->page->bytes_up;
	activity.bytes_down = link->page->bytes_down;
	return activity;
}

void router_link_finish(struct router_link *link)
{
	link->finish_wanted = true;
	send_what_is_due(link);
}

void router_link_free(struct router_link *link)
{
	if (!link)
		return;
	if (link->readable)
		event_free(link->readable);
	if (link->writable)
		event_free(link->writable);
	if (link->page)
		munmap(link->page, sizeof(*link->page));
	close(link->channel);
	free(link);
}
