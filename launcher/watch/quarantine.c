#include "launcher/watch/quarantine.h"

#include <poll.h>
#include <signal.h>
#include <string.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/json.h"
#include "base/subprocess.h"
#include "base/text.h"
#include "launcher/limits/limits.h"
#include "launcher/links/outbox.h"
#include "launcher/runtime/init_link.h"
#include "launcher/watch/freezer.h"
#include "launcher/watch/monitor.h"
#include "protocol/router.h"

/* An agent should not get to react to the cut. But one that is slow to stop must not keep talking.
 */
#define CUT_DELAY_MAX_MS 50

struct waiter {
	struct client *client;
	LIST_ENTRY(waiter) link;
};

struct quarantine {
	uint64_t began_ms;
	pid_t freezer;
	int channel;
	struct event *reported;
	bool frozen, cut_ordered, cut;
	json_t *facts; /* for the event, and the answer */
	LIST_HEAD(, waiter) waiters;
};

static void forget(void *pending)
{
	struct waiter *waiter = pending;

	LIST_REMOVE(waiter, link);
	free(waiter);
}

static bool is_complete(const struct quarantine *q)
{
	return q->frozen && q->cut;
}

static void answer_waiters(struct quarantine *q)
{
	for (struct waiter *w = LIST_FIRST(&q->waiters), *next; w; w = next) {
		next = LIST_NEXT(w, link);
		control_answer(w->client, json_incref(q->facts));
		forget(w);
	}
}

static void complete(struct supervisor *s)
{
	struct quarantine *q = s->quarantine;
	json_t *event;

	if (!is_complete(q))
		return;
	json_object_set_new(q->facts, "took_ms",
			    json_integer((json_int_t)(clock_now_ms() - q->began_ms)));
	event = json_pack("{ss}", "event", "quarantine");
	json_object_update(event, q->facts);
	if (supervisor_record(s, event))
		answer_waiters(q);
	/* The agent may have filled standard error, and we must stay free to release or stop. */
	if (!s->launch->options->quiet &&
	    poll(&(struct pollfd){ STDERR_FILENO, POLLOUT, 0 }, 1, 0) > 0)
		say("run %s is in quarantine; agentrun release or stop ends that",
		    s->launch->run.id);
}

static void give_up(struct supervisor *s, int error)
{
	AUTO_FREE char *message = xasprintf(
		"the run was killed, since it could not be held in quarantine: ptrace: %s",
		strerror(error));

	/* We may hear first of the agent, which a dying freezer takes along. */
	if (s->phase == PHASE_RUNNING || s->launch->result.outcome == OUTCOME_SIGNALED)
		supervisor_fail(s, message);
}

static void on_reported(int fd, short what, void *arg)
{
	struct supervisor *s = arg;
	struct quarantine *q = s->quarantine;
	struct freezer_report report;

	if (!q->cut_ordered && s->phase < PHASE_DRAINING)
		outbox_send(s->to_router, ROUTER_CUT, NULL, 0, NULL, 0);
	q->cut_ordered = true;
	event_remove_timer(q->reported);
	if (!(what & EV_READ))
		return;
	if (read(fd, &report, sizeof(report)) != sizeof(report))
		report.error = ESRCH;
	if (report.error) {
		event_del(q->reported);
		give_up(s, report.error);
		return;
	}
	json_object_set_new(q->facts, "tasks", json_integer(report.tasks));
	q->frozen = true;
	complete(s);
}

void quarantine_see_event(struct supervisor *s, const json_t *event)
{
	struct quarantine *q = s->quarantine;

	if (!q || q->cut || strcmp(json_get_text(event, "event", ""), "cut") != 0)
		return;
	json_object_set(q->facts, "connections", json_object_get(event, "connections"));
	q->cut = true;
	complete(s);
}

static void set_backstop(struct supervisor *s, uint64_t ms)
{
	init_link_send(s->init, INIT_BACKSTOP, &ms, sizeof(ms), NULL, 0);
}

void quarantine_begin(struct supervisor *s, const char *by, const char *message)
{
	const struct timeval cut_delay = clock_timeval(CUT_DELAY_MAX_MS);
	uint64_t now = clock_now_ms();
	struct quarantine *q;
	int channel;
	pid_t pid;

	if (s->quarantine)
		return;
	pid = freezer_start(s->init_pid, s->proc, &channel);
	if (pid < 0) {
		give_up(s, -pid);
		return;
	}
	s->quarantine = q = xmalloc(sizeof(*q));
	*q = (struct quarantine){
		.began_ms = now,
		.freezer = pid,
		.channel = channel,
		.reported = supervisor_watch(s, channel, EV_READ | EV_PERSIST, on_reported, s),
		.facts = json_pack("{ss so*}", "by", by, "message",
				   *message ? json_from_text(message) : NULL),
	};
	event_add(q->reported, &cut_delay);
	set_backstop(s, 0);
	json_object_set_new(s->launch->result.extra, "quarantined", json_true());
}

/* At the end of its channel, the freezer exits and takes along whatever it still holds. */
void quarantine_free(struct supervisor *s)
{
	AUTO_FREE struct quarantine *q = take_ptr(s->quarantine);

	if (!q)
		return;
	for (struct waiter *w = LIST_FIRST(&q->waiters), *next; w; w = next) {
		next = LIST_NEXT(w, link);
		w->client->abandon = NULL;
		free(w);
	}
	event_free(q->reported);
	close(q->channel);
	if (!q->frozen)
		kill(q->freezer, SIGKILL);
	spawn_wait(q->freezer);
	json_decref(q->facts);
}

int quarantine_release(struct supervisor *s, const char *by, struct error *err)
{
	const struct quarantine *q = s->quarantine;
	uint64_t held_ms;

	if (!q || !is_complete(q))
		return fail(err, EALREADY, "run %s is not in quarantine%s", s->launch->run.id,
			    q ? " yet" : "");
	if (monitor_is_gone(s))
		return fail(err, EPERM, "run %s has lost its monitor, so it can only be stopped",
			    s->launch->run.id);
	held_ms = clock_now_ms() - q->began_ms;
	if (!supervisor_record(s, json_pack("{ss ss sI}", "event", "release", "by", by, "held_ms",
					    (json_int_t)held_ms)))
		return fail(err, EIO, "the release cannot be recorded");
	outbox_send(s->to_router, ROUTER_RESTORE, NULL, 0, NULL, 0);
	(void)!write(q->channel, "", 1);
	quarantine_free(s);
	s->started_ms += held_ms;
	s->released_ms = clock_now_ms();
	set_backstop(s, limits_backstop_ms(s->limits));
	limits_check(s->limits);
	return 0;
}

int quarantine_on_request(const struct request *request, struct error *err)
{
	struct supervisor *s = request->s;
	struct waiter *waiter;

	quarantine_begin(s, "request", json_get_text(request->fields, "message", ""));
	if (!s->quarantine)
		return 0; /* the run has failed, and every client will hear why */
	waiter = xmalloc(sizeof(*waiter));
	waiter->client = request->client;
	request->client->abandon = forget;
	request->client->pending = waiter;
	LIST_INSERT_HEAD(&s->quarantine->waiters, waiter, link);
	if (is_complete(s->quarantine))
		answer_waiters(s->quarantine);
	return 0;
}

int quarantine_on_release(const struct request *request, struct error *err)
{
	int r = quarantine_release(request->s, "request", err);

	if (r == 0)
		control_answer(request->client, json_object());
	return r;
}
