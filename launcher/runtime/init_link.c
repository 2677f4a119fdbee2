#include "launcher/runtime/init_link.h"

#include <string.h>
#include <sys/queue.h>

#include "base/alloc.h"
#include "base/io.h"
#include "base/msg.h"
#include "launcher/attest/attest.h"
#include "launcher/attest/self_check.h"
#include "launcher/control/jobs.h"
#include "launcher/limits/limits.h"
#include "launcher/links/outbox.h"
#include "launcher/links/router_link.h"
#include "launcher/runtime/agent.h"
#include "launcher/streams/detach.h"
#include "netns/netns.h"

#define ANY_LEN SIZE_MAX

struct opening {
	uint32_t thing;
	init_opened *done;
	void *arg;
	STAILQ_ENTRY(opening) next;
};

struct init_link {
	struct supervisor *s;
	int channel;
	struct event *readable;
	struct outbox *outbox;
	STAILQ_HEAD(, opening) openings; /* only the first was sent, so the channel cannot fill */
};

void init_link_send(struct init_link *link, enum init_message type, const void *payload, size_t len,
		    const int *fds, size_t n_fds)
{
	outbox_send(link->outbox, type, payload, len, fds, n_fds);
}

int init_link_start(struct init_link *link, struct init_start start, const struct buf *list,
		    const int *streams)
{
	size_t n_fds = (size_t)__builtin_popcount(start.streams);
	AUTO_BUF struct buf payload = { 0 };
	AUTO_CLOSE int file = -1;
	int fds[4];

	memcpy(fds, streams, n_fds * sizeof(*fds));
	if (list->len > MSG_DATA_MAX - sizeof(start)) {
		file = memory_file("job", list->data, list->len);
		if (file < 0)
			return file;
		fds[n_fds++] = file;
		start.flags |= START_LIST_FILE;
	}
	buf_add(&payload, &start, sizeof(start));
	if (file < 0)
		buf_add(&payload, list->data, list->len);
	init_link_send(link, INIT_START, payload.data, payload.len, fds, n_fds);
	return 0;
}

void init_link_signal(struct init_link *link, uint32_t job, int signal, enum signal_scope scope)
{
	const struct init_signal order = { job, signal, scope };

	init_link_send(link, INIT_SIGNAL, &order, sizeof(order), NULL, 0);
}

void init_link_shut_down(struct init_link *link, int signal)
{
	init_link_send(link, INIT_SHUT_DOWN, &(int32_t){ signal }, sizeof(int32_t), NULL, 0);
}

static void ask_to_open(struct init_link *link)
{
	const struct opening *first = STAILQ_FIRST(&link->openings);

	if (first)
		init_link_send(link, INIT_OPEN, &first->thing, sizeof(first->thing), NULL, 0);
}

void init_link_open(struct init_link *link, enum init_thing thing, init_opened *done, void *arg)
{
	struct opening *opening = xmalloc(sizeof(*opening));

	*opening = (struct opening){ thing, done, arg, { NULL } };
	STAILQ_INSERT_TAIL(&link->openings, opening, next);
	if (STAILQ_FIRST(&link->openings) == opening)
		ask_to_open(link);
}

static struct opening *take_opening(struct init_link *link)
{
	struct opening *first = STAILQ_FIRST(&link->openings);

	if (first)
		STAILQ_REMOVE_HEAD(&link->openings, next);
	return first;
}

static int on_opened(struct supervisor *s, struct msg *msg, struct error *err)
{
	AUTO_FREE struct opening *opening = take_opening(s->init);

	if (!opening)
		return fail(err, EBADMSG, "the sandbox's init answered what was not asked");
	ask_to_open(s->init);
	opening->done(msg->n_fds ? take_fd(&msg->fds[0]) : -1, opening->arg);
	return 0;
}

static int on_network(struct supervisor *s, struct msg *msg, struct error *err)
{
	return router_link_give_sockets(s->router, msg->fds, msg->n_fds, err);
}

static int on_built(struct supervisor *s, struct msg *msg, struct error *err)
{
	check_namespaces(s);
	return 0;
}

static int on_ready(struct supervisor *s, struct msg *msg, struct error *err)
{
	int r = check_init(s, err);

	if (r < 0)
		return r;
	memcpy(&s->landlock, msg->data, sizeof(s->landlock));
	s->proc = take_fd(&msg->fds[0]);
	if (s->awaited & AWAIT_TERMINAL)
		init_link_send(s->init, INIT_OPEN_TERMINAL, NULL, 0, NULL, 0);
	supervisor_arrived(s, AWAIT_INIT_READY);
	return 0;
}

static int on_terminal(struct supervisor *s, struct msg *msg, struct error *err)
{
	int r = agent_attach_terminal(s, take_fd(&msg->fds[0]), take_fd(&msg->fds[1]), err);

	if (r == 0)
		supervisor_arrived(s, AWAIT_TERMINAL);
	return r;
}

static int on_failed(struct supervisor *s, struct msg *msg, struct error *err)
{
	/* Init's backstop fires only if we slept through a deadline, which is then the cause. */
	limits_check(s->limits);
	if (s->phase >= PHASE_ENDING)
		return 0;
	return fail(err, EIO, "%s", (const char *)msg->data);
}

static int on_stopped(struct supervisor *s, struct msg *msg, struct error *err)
{
	agent_stopped(s);
	return 0;
}

static int on_ended(struct supervisor *s, struct msg *msg, struct error *err)
{
	struct init_ended ended;

	memcpy(&ended, msg->data, sizeof(ended));
	if (ended.job == INIT_MAIN_JOB)
		agent_ended(s, &ended);
	else if (ended.job == INIT_PROBE_JOB)
		attest_probe_ended(s);
	else
		jobs_ended(&ended);
	return 0;
}

static int on_job_terminal(struct supervisor *s, struct msg *msg, struct error *err)
{
	uint32_t job;

	memcpy(&job, msg->data, sizeof(job));
	jobs_give_terminal(job, msg->fds[0]);
	return 0;
}

static int on_confirmed(struct supervisor *s, struct msg *msg, struct error *err)
{
	detach_ready(s);
	return 0;
}

/* Taking the mounts down takes init a while. Neither of these need wait for that. */
static int on_empty(struct supervisor *s, struct msg *msg, struct error *err)
{
	router_link_finish(s->router);
	root_drop_work(s->launch->root);
	return 0;
}

static const struct report {
	enum init_message type;
	enum phase last_phase; /* after which it is of no interest */
	size_t len, n_fds;
	int (*handle)(struct supervisor *s, struct msg *msg, struct error *err);
} reports[] = {
	{ INIT_NETWORK, PHASE_BUILDING, 0, NETNS_SOCKETS, on_network },
	{ INIT_BUILT, PHASE_BUILDING, 0, 0, on_built },
	{ INIT_READY, PHASE_BUILDING, sizeof(int32_t), 1, on_ready },
	{ INIT_TERMINAL, PHASE_BUILDING, 0, 2, on_terminal },
	{ INIT_FAILED, PHASE_RUNNING, ANY_LEN, 0, on_failed },
	{ INIT_STOPPED, PHASE_RUNNING, sizeof(uint32_t), 0, on_stopped },
	{ INIT_ENDED, PHASE_ENDING, sizeof(struct init_ended), 0, on_ended },
	{ INIT_JOB_TERMINAL, PHASE_RUNNING, sizeof(uint32_t), 1, on_job_terminal },
	{ INIT_CONFIRMED, PHASE_ENDING, 0, 0, on_confirmed },
	{ INIT_EMPTY, PHASE_ENDING, 0, 0, on_empty },
	{ INIT_OPENED, PHASE_ENDING, 0, 1, on_opened },
	{ INIT_NOT_OPENED, PHASE_ENDING, 0, 0, on_opened },
};

static int handle(struct supervisor *s, struct msg *msg, struct error *err)
{
	for (const struct report *r = reports; r < reports + ARRAY_LEN(reports); r++)
		if (r->type == msg->type && r->n_fds == msg->n_fds &&
		    (r->len == ANY_LEN || r->len == msg->len))
			return s->phase <= r->last_phase ? r->handle(s, msg, err) : 0;
	return fail(err, EBADMSG, "unexpected message %u from the sandbox's init", msg->type);
}

/* False when there is nothing more to read. */
static bool receive(struct init_link *link)
{
	static struct msg msg;
	struct error err;
	int r = msg_recv(link->channel, &msg);

	if (r == -EAGAIN)
		return false;
	if (r < 0) {
		event_del(link->readable);
		if (r != -EPIPE)
			supervisor_fail(link->s,
					"cannot hear the sandbox's init (out of descriptors?)");
		return false;
	}
	if (handle(link->s, &msg, &err) < 0)
		supervisor_fail(link->s, err.text);
	msg_close_fds(&msg);
	return true;
}

static void on_readable(int fd, short what, void *arg)
{
	receive(arg);
}

void init_link_read_rest(struct init_link *link)
{
	while (receive(link))
		continue;
}

struct init_link *init_link_new(struct supervisor *s, int channel)
{
	struct init_link *link = xmalloc(sizeof(*link));

	(void)evutil_make_socket_nonblocking(channel);
	*link = (struct init_link){ .s = s, .channel = channel };
	link->readable = supervisor_watch(s, channel, EV_READ | EV_PERSIST, on_readable, link);
	link->outbox = outbox_new(s, channel, "the sandbox's init");
	STAILQ_INIT(&link->openings);
	return link;
}

void init_link_free(struct init_link *link)
{
	if (!link)
		return;
	while (!STAILQ_EMPTY(&link->openings))
		free(take_opening(link));
	outbox_free(link->outbox);
	event_free(link->readable);
	close(link->channel);
	free(link);
}
