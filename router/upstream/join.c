#include "router/upstream/dial.h"

#include <stdio.h>
#include <string.h>
#include <sys/queue.h>

#include "base/alloc.h"
#include "base/text.h"
#include "router/relay/relay.h"
#include "router/router.h"

struct join {
	struct router_join request;
	dial_done *done; /* NULL once cancelled */
	void *arg;
	bool asked;
	TAILQ_ENTRY(join) link;
};

static TAILQ_HEAD(, join) queued = TAILQ_HEAD_INITIALIZER(queued);
static struct join *asked[ROUTER_JOINS_MAX];

bool join_serves(const struct target *upstream)
{
	return upstream->name && text_after(upstream->name, HOST_RUN_PREFIX);
}

static void ask(void)
{
	struct join *join;

	for (uint32_t slot = 0; slot < ROUTER_JOINS_MAX && (join = TAILQ_FIRST(&queued)); slot++) {
		if (asked[slot])
			continue;
		TAILQ_REMOVE(&queued, join, link);
		asked[slot] = join;
		join->asked = true;
		join->request.slot = slot;
		channel_send(ROUTER_JOIN, &join->request, sizeof(join->request));
	}
}

struct join *join_start(const struct target *upstream, uint64_t flow, dial_done *done, void *arg)
{
	struct join *join = xcalloc(1, sizeof(*join));

	join->request.flow = flow;
	join->request.port = upstream->port;
	snprintf(join->request.host, sizeof(join->request.host), "%s", upstream->name);
	join->done = done;
	join->arg = arg;
	TAILQ_INSERT_TAIL(&queued, join, link);
	ask();
	return join;
}

void join_cancel(struct join *join)
{
	if (!join)
		return;
	join->done = NULL;
	if (join->asked)
		return;
	TAILQ_REMOVE(&queued, join, link);
	free(join);
}

int join_take_answer(struct msg *msg, struct error *err)
{
	AUTO_FREE struct join *join = NULL;
	struct router_not_joined answer = { .slot = UINT32_MAX };

	memcpy(&answer, msg->data, MIN(msg->len, sizeof(answer) - 1));
	if (answer.slot >= ROUTER_JOINS_MAX || !asked[answer.slot])
		return fail(err, EBADMSG, "the supervisor joined what was not asked for");
	join = take_ptr(asked[answer.slot]);
	if (join->done && msg->n_fds)
		join->done(&(struct dial_result){ DIAL_CONNECTED, .fd = take_fd(&msg->fds[0]) },
			   join->arg);
	else if (join->done)
		join->done(&(struct dial_result){ DIAL_REFUSED, .error = answer.error }, join->arg);
	else if (msg->n_fds)
		relay_reset_socket(take_fd(&msg->fds[0]));
	ask();
	return 0;
}
