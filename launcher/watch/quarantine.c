#include "launcher/watch/quarantine.h"

#include <poll.h>
#include <signal.h>
#include <string.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/json.h"
#include "base/subprocess.h"
#include "base/text.h"
#include "launcher/control/control.h"
#include "launcher/helper/helper.h"
#include "launcher/links/router_channel.h"
#include "launcher/watch/hold.h"

/* Connections are cut once the agent is frozen, so that it cannot react, or after this long. */
#define CUT_DELAY_MAX_MS 50

struct waiter {
	struct client *client;
	LIST_ENTRY(waiter) link;
};

static struct quarantine {
	uint64_t began_ms;
	pid_t freezer;
	int channel;
	struct event *reported;
	bool frozen, cut_ordered, cut;
	json_t *facts; /* for the event, and the answer */
	LIST_HEAD(, waiter) waiters;
} * quarantine;

static bool monitor_lost;

void quarantine_monitor_lost(void)
{
	monitor_lost = true;
}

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
	struct quarantine *q = quarantine;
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
	if (!supervisor_plan(s)->options->quiet &&
	    poll(&(struct pollfd){ STDERR_FILENO, POLLOUT, 0 }, 1, 0) > 0)
		say("run %s is in quarantine; agentrun release or stop ends that",
		    supervisor_plan(s)->run.id);
}

static void fail_run(struct supervisor *s, const char *what, int error)
{
	AUTO_FREE char *message =
		xasprintf("the run was killed, since it could not be held in quarantine: %s: %s",
			  what, strerror(error));

	/* A freezer that dies kills the agent, and we may hear of the agent's end first. */
	if (supervisor_phase(s) == PHASE_RUNNING ||
	    supervisor_result(s)->outcome == OUTCOME_SIGNALED)
		supervisor_fail(s, message);
}

static void on_reported(int fd, short what, void *arg)
{
	struct supervisor *s = arg;
	struct quarantine *q = quarantine;
	struct freezer_report report;

	if (!q->cut_ordered && supervisor_phase(s) < PHASE_DRAINING)
		router_channel_send(ROUTER_CUT, NULL, 0, NULL, 0);
	q->cut_ordered = true;
	event_remove_timer(q->reported);
	if (!(what & EV_READ))
		return;
	if (read(fd, &report, sizeof(report)) != sizeof(report))
		report.error = ESRCH;
	if (report.error) {
		event_del(q->reported);
		fail_run(s, "ptrace", report.error);
		return;
	}
	json_object_set_new(q->facts, "tasks", json_integer(report.tasks));
	q->frozen = true;
	complete(s);
}

static void on_event(struct supervisor *s, const json_t *event)
{
	struct quarantine *q = quarantine;

	if (!q || q->cut || strcmp(json_get_text(event, "event", ""), "cut") != 0)
		return;
	json_object_set(q->facts, "connections", json_object_get(event, "connections"));
	q->cut = true;
	complete(s);
}

void quarantine_begin(struct supervisor *s, const char *by, const char *message)
{
	const struct sandbox *sandbox = supervisor_runtime(s)->sandbox;
	AUTO_FREE char *init = xasprintf("%d", sandbox->pid);
	uint64_t now = clock_now_ms();
	struct error err;
	struct quarantine *q;
	int channel;
	pid_t pid;

	if (quarantine)
		return;
	hold_end_all();
	pid = helper_start((char *[]){ "agentrun-helper", "freeze", init, NULL }, sandbox->proc,
			   &channel, &err);
	if (pid < 0) {
		fail_run(s, "agentrun-helper", -pid);
		return;
	}
	quarantine = q = xmalloc(sizeof(*q));
	*q = (struct quarantine){
		.began_ms = now,
		.freezer = pid,
		.channel = channel,
		.reported = supervisor_watch(s, channel, EV_READ | EV_PERSIST, on_reported, s),
		.facts = json_pack("{ss so*}", "by", by, "message",
				   *message ? json_from_text(message) : NULL),
	};
	supervisor_arm(q->reported, CUT_DELAY_MAX_MS);
	supervisor_set_paused(s, true);
	supervisor_result(s)->quarantined = true;
}

/* At the end of its channel, the freezer exits and kills whatever it still holds. */
static void end_freezer(void)
{
	AUTO_FREE struct quarantine *q = take_ptr(quarantine);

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
	subprocess_wait(q->freezer);
	json_decref(q->facts);
}

static int on_release(const struct request *request, struct error *err)
{
	struct supervisor *s = request->s;
	const struct quarantine *q = quarantine;
	uint64_t held_ms;

	if (!q || !is_complete(q))
		return fail(err, EALREADY, "run %s is not in quarantine%s",
			    supervisor_plan(s)->run.id, q ? " yet" : "");
	if (monitor_lost)
		return fail(err, EPERM, "run %s has lost its monitor, so it can only be stopped",
			    supervisor_plan(s)->run.id);
	held_ms = clock_now_ms() - q->began_ms;
	if (!supervisor_record(s, json_pack("{ss ss sI}", "event", "release", "by", "request",
					    "held_ms", (json_int_t)held_ms)))
		return fail(err, EIO, "the release cannot be recorded");
	router_channel_send(ROUTER_RESTORE, NULL, 0, NULL, 0);
	(void)!write(q->channel, "", 1);
	end_freezer();
	supervisor_set_paused(s, false);
	control_answer(request->client, json_object());
	return 0;
}

static int on_request(const struct request *request, struct error *err)
{
	struct supervisor *s = request->s;
	struct waiter *waiter;

	quarantine_begin(s, "request", json_get_text(request->fields, "message", ""));
	if (!quarantine)
		return 0; /* the run has failed, and every client will hear why */
	waiter = xmalloc(sizeof(*waiter));
	waiter->client = request->client;
	request->client->abandon = forget;
	request->client->pending = waiter;
	LIST_INSERT_HEAD(&quarantine->waiters, waiter, link);
	if (is_complete(quarantine))
		answer_waiters(quarantine);
	return 0;
}

static void stop(struct supervisor *s)
{
	end_freezer();
	monitor_lost = false;
}

static const struct request_kind requests[] = {
	{ "quarantine", 0, 0, 0, on_request },
	{ "release", 0, 0, 0, on_release },
	{ 0 },
};

const struct supervisor_part quarantine_part = { .event = on_event,
						 .requests = requests,
						 .stop = stop };
