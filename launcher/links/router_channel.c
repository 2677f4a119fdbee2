#include "launcher/links/router_channel.h"

#include "launcher/links/outbox.h"
#include "launcher/links/router_start.h"

static struct router_link *router;
static struct outbox *outbox;

void router_channel_send(enum router_message type, const void *payload, size_t len, const int *fds,
			 size_t n_fds)
{
	outbox_send(outbox, type, payload, len, fds, n_fds);
}

size_t router_channel_backlog(void)
{
	return outbox_backlog(outbox);
}

int router_channel_give_sockets(const int *fds, size_t n_fds, struct error *err)
{
	return router_link_give_sockets(router, fds, n_fds, err);
}

struct router_activity router_channel_activity(void)
{
	return router_link_activity(router);
}

static void on_ready(void *s)
{
	supervisor_arrived(s, AWAIT_START);
}

static void on_authority(const char *pem, void *s)
{
	supervisor_runtime(s)->trust(pem);
}

static void on_event(json_t *event, void *s)
{
	supervisor_router_event(s, event);
}

static void on_routine_event(const char *text, size_t len, void *s)
{
	supervisor_routine_event(s, text, len);
}

static int on_commit(void *s)
{
	return supervisor_record(s, NULL) ? 0 : -EIO;
}

static int on_request(uint32_t type, const void *payload, void *s, struct error *err)
{
	for (const struct supervisor_part *const *part = supervisor_parts(s); *part; part++)
		if ((*part)->answer_router && (*part)->router_request == type)
			return (*part)->answer_router(s, payload, err);
	return fail(err, EBADMSG, "unexpected message %u from the router", type);
}

static void on_closed(const char *error, void *s)
{
	if (error)
		supervisor_fail(s, error);
	supervisor_arrived(s, AWAIT_EVENTS);
}

static int start(struct supervisor *s, struct error *err)
{
	static const struct router_callbacks callbacks = { .ready = on_ready,
							   .event = on_event,
							   .routine_event = on_routine_event,
							   .commit = on_commit,
							   .authority = on_authority,
							   .request = on_request,
							   .closed = on_closed };
	const struct launch_plan *plan = supervisor_plan(s);
	int channel = router_take_channel(root_certificates(plan->root), err);

	if (channel < 0)
		return channel;
	supervisor_await(s, AWAIT_START);
	supervisor_await(s, AWAIT_EVENTS);
	outbox = outbox_new(s, channel, "the router");
	return router_link_new(supervisor_loop(s), channel, plan->policy, plan->run.id, &callbacks,
			       s, &router, err);
}

static void on_notice(struct supervisor *s, enum notice notice)
{
	if (notice == NOTICE_EXITED)
		router_link_finish(router);
}

static void finish(struct supervisor *s, struct result *result)
{
	if (router) {
		result->bytes_sent = router_channel_activity().bytes_up;
		result->bytes_received = router_channel_activity().bytes_down;
	}
	outbox_free(take_ptr(outbox));
	router_link_free(take_ptr(router));
	router_kill();
}

const struct supervisor_part router_channel_part = { .start = start,
						     .notice = on_notice,
						     .finish = finish };
