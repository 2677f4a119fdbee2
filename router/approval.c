#include "router/approval.h"

#include <search.h>
#include <string.h>

#include "base/alloc.h"
#include "router/router.h"

struct approval {
	uint64_t request;
	approval_done *done;
	void *arg;
	struct event *timer;
};

static void *awaited;

static int by_request(const void *left, const void *right)
{
	const struct approval *a = left, *b = right;

	return (a->request > b->request) - (a->request < b->request);
}

void approval_cancel(struct approval *approval)
{
	if (!approval)
		return;
	tdelete(approval, &awaited, by_request);
	router_unwatch(&approval->timer);
	free(approval);
}

static void settle(struct approval *approval, const char *refusal)
{
	const struct approval was = *approval;

	approval_cancel(approval);
	was.done(refusal, was.arg);
}

static void on_timeout(int fd, short what, void *arg)
{
	settle(arg, REASON_MONITOR_SILENT);
}

struct approval *approval_await(uint64_t request, approval_done *done, void *arg)
{
	struct approval *approval = xmalloc(sizeof(*approval));

	*approval = (struct approval){ request, done, arg, router_timer(on_timeout, approval) };
	router_timer_set(approval->timer, router.policy->monitor.timeout_ms);
	if (!tsearch(approval, &awaited, by_request))
		out_of_memory();
	return approval;
}

int approval_take_answer(struct msg *msg, struct error *err)
{
	struct router_approval answer;
	struct approval **found;

	if (msg->len != sizeof(answer))
		return fail(err, EBADMSG, "the supervisor sent part of an approval");
	memcpy(&answer, msg->data, sizeof(answer));
	found = tfind(&(struct approval){ .request = answer.request }, &awaited, by_request);
	if (found)
		settle(*found, answer.allow ? NULL : REASON_MONITOR);
	return 0;
}
