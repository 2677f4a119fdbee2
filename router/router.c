#include "router/router.h"

#include "base/clock.h"

struct router router;

struct verdict router_refusal(const char *reason)
{
	return (struct verdict){ .reason = reason, .rule = "default" };
}

struct event *router_watch(int fd, short what, event_callback_fn callback, void *arg)
{
	struct event *event = event_new(router.base, fd, what, callback, arg);

	if (!event || event_add(event, NULL) < 0)
		abort();
	return event;
}

struct event *router_timer(event_callback_fn callback, void *arg)
{
	struct event *timer = evtimer_new(router.base, callback, arg);

	if (!timer)
		abort();
	return timer;
}

void router_timer_set(struct event *timer, uint64_t ms)
{
	struct timeval delay = clock_timeval(ms);

	if (evtimer_add(timer, &delay) < 0)
		abort();
}

void router_unwatch(struct event **event)
{
	if (*event)
		event_free(*event);
	*event = NULL;
}

void router_note_traffic(uint64_t bytes_up, uint64_t bytes_down)
{
	router.page->last_ms = clock_now_ms();
	router.page->bytes_up += bytes_up;
	router.page->bytes_down += bytes_down;
}

uint64_t router_upload_left(void)
{
	uint64_t max = router.policy ? router.policy->limits.upload : LIMIT_NONE;

	return max - MIN(max, router.page->bytes_up);
}

void router_note_waiting(bool *flag, bool waiting)
{
	if (*flag == waiting)
		return;
	*flag = waiting;
	/* Note the activity first, or a reader between the two writes would see an idle run. */
	router_note_traffic(0, 0);
	if (waiting)
		router.page->waiting++;
	else
		router.page->waiting--;
}
