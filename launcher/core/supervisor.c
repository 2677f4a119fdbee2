#include "launcher/core/supervisor.h"

#include <signal.h>
#include <string.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/json.h"
#include "policy/phase.h"

/* How long init, the router or the reader of our output gets to finish once a run is cut short. */
#define DRAIN_TIMEOUT_MS 5000

struct supervisor {
	struct supervision run;
	size_t n_started; /* parts */
	struct event_base *base;
	struct event *kill_timer;
	enum phase phase;
	bool built, build_failed;
	unsigned awaited[AWAITED_KINDS];
	uint64_t started_ms, paused_ms;
	int stop_signal;
};

/* Sets `part` to each started part that has this hook. */
#define FOR_EACH_PART(s, hook)                                                                     \
	for (const struct supervisor_part *const *at = (s)->run.parts, *part;                      \
	     at < (s)->run.parts + (s)->n_started; at++)                                           \
		if ((part = *at)->hook)

const struct launch_plan *supervisor_plan(const struct supervisor *s)
{
	return s->run.plan;
}

struct result *supervisor_result(struct supervisor *s)
{
	return s->run.result;
}

const struct runtime *supervisor_runtime(const struct supervisor *s)
{
	return s->run.runtime;
}

const struct supervisor_part *const *supervisor_parts(const struct supervisor *s)
{
	return s->run.parts;
}

struct event_base *supervisor_loop(const struct supervisor *s)
{
	return s->base;
}

enum phase supervisor_phase(const struct supervisor *s)
{
	return s->phase;
}

uint64_t supervisor_started_ms(const struct supervisor *s)
{
	return s->started_ms;
}

bool supervisor_paused(const struct supervisor *s)
{
	return s->paused_ms != 0;
}

void supervisor_notify(struct supervisor *s, enum notice notice)
{
	FOR_EACH_PART(s, notice)
		part->notice(s, notice);
}

void supervisor_report_job(struct supervisor *s, const struct job_report *report)
{
	FOR_EACH_PART(s, job)
		part->job(s, report);
}

static void queue(struct supervisor *s, const json_t *event, bool from_router)
{
	summary_add(s->run.summary, event);
	s->run.result->denials = summary_denials(s->run.summary);
	record_add(s->run.record, event);
	FOR_EACH_PART(s, event)
		if (from_router || part->sees_all)
			part->event(s, event);
}

void supervisor_queue(struct supervisor *s, json_t *event)
{
	queue(s, event, false);
	json_decref(event);
}

void supervisor_router_event(struct supervisor *s, json_t *event)
{
	FOR_EACH_PART(s, claim_event)
		if (part->claim_event(s, event))
			return;
	queue(s, event, true);
}

void supervisor_routine_event(struct supervisor *s, const char *text, size_t len)
{
	record_add_routine(s->run.record, text, len);
}

void supervisor_set_policy(struct supervisor *s, struct policy *next)
{
	phase_swap(s->run.plan->policy, next);
	policy_egress_hash(s->run.plan->policy, s->run.plan->egress_hash);
	supervisor_notify(s, NOTICE_POLICY_CHANGED);
}

void supervisor_set_paused(struct supervisor *s, bool paused)
{
	if (!paused)
		s->started_ms += clock_now_ms() - s->paused_ms;
	s->paused_ms = paused ? clock_now_ms() : 0;
	supervisor_notify(s, paused ? NOTICE_PAUSED : NOTICE_RESUMED);
}

static void set_kill_timer(struct supervisor *s, uint64_t ms)
{
	/* A grace is of no use to processes that are held. */

	supervisor_arm(s->kill_timer, s->paused_ms && s->phase < PHASE_DRAINING ? 0 : ms);
}

static bool ended_by_itself(const struct supervisor *s)
{
	enum outcome outcome = s->run.result->outcome;

	return outcome == OUTCOME_EXITED || outcome == OUTCOME_SIGNALED;
}

static void end_with(struct supervisor *s, enum outcome outcome, const char *reason,
		     const char *message)
{
	result_set_outcome(s->run.result, outcome, reason, message);
	s->phase = MAX(s->phase, PHASE_ENDING);
}

void supervisor_fail(struct supervisor *s, const char *message)
{
	const struct result *result = s->run.result;

	if (s->phase == PHASE_BUILDING)
		s->build_failed = true;
	/* The first failure is the cause; what follows from it is not news. */
	if (result->outcome != OUTCOME_ERROR || !result->message)
		end_with(s, OUTCOME_ERROR, NULL, message);
	s->run.runtime->kill();
	if (s->kill_timer)
		set_kill_timer(s, DRAIN_TIMEOUT_MS);
}

bool supervisor_record(struct supervisor *s, json_t *event)
{
	struct error err;

	if (event)
		supervisor_queue(s, event);
	if (record_flush(s->run.record, &err) == 0) {
		supervisor_notify(s, NOTICE_RECORD_GREW);
		return true;
	}
	supervisor_fail(s, err.text);
	return false;
}

uint64_t supervisor_record_size(const struct supervisor *s)
{
	return record_size(s->run.record);
}

void supervisor_abort(struct supervisor *s, const char *reason, const char *format, ...)
{
	AUTO_FREE char *message = NULL;
	bool running = s->phase == PHASE_RUNNING;
	va_list args;

	/* An agent that trips a wire and exits before we hear of it has still tripped it. */
	if (!running && !ended_by_itself(s))
		return;
	va_start(args, format);
	message = xvasprintf(format, args);
	va_end(args);
	end_with(s, OUTCOME_ABORTED, reason, message);
	if (running) {
		s->run.runtime->shut_down(SIGTERM);
		set_kill_timer(s, s->run.plan->policy->limits.grace_ms);
	}
	supervisor_record(s, json_pack("{ss ss so}", "event", "abort", "reason", reason, "message",
				       json_from_text(message)));
}

void supervisor_end_grace(struct supervisor *s)
{
	if (s->phase != PHASE_ENDING)
		return;
	supervisor_notify(s, NOTICE_KILLING);
	s->run.runtime->kill();
}

static void end_as_stopped(struct supervisor *s)
{
	AUTO_FREE char *message = xasprintf("stopped by SIG%s", sigabbrev_np(s->stop_signal));

	end_with(s, OUTCOME_STOPPED, NULL, message);
	s->run.result->signal = s->stop_signal;
}

void supervisor_stop(struct supervisor *s, int signal)
{
	if (s->phase == PHASE_RUNNING && s->stop_signal)
		return;
	s->stop_signal = signal;
	if (s->phase == PHASE_BUILDING)
		end_as_stopped(s);
	set_kill_timer(s, s->phase == PHASE_RUNNING ? s->run.plan->policy->limits.grace_ms : 0);
}

void supervisor_shut_down(struct supervisor *s, uint64_t grace_ms, const char *message)
{
	if (s->phase == PHASE_RUNNING) {
		end_with(s, OUTCOME_STOPPED, NULL, message);
		s->run.runtime->shut_down(SIGTERM);
		set_kill_timer(s, grace_ms);
	} else if (s->phase == PHASE_DRAINING) {
		s->stop_signal = SIGTERM;
		set_kill_timer(s, DRAIN_TIMEOUT_MS);
	} else if (grace_ms == 0) {
		supervisor_end_grace(s);
	}
}

/* Kills the sandbox when its grace is over. Once that is gone, it stops the wait for the rest. */
static void on_kill_timer(int fd, short what, void *arg)
{
	struct supervisor *s = arg;

	if (s->phase == PHASE_RUNNING)
		end_as_stopped(s);
	if (s->phase == PHASE_ENDING) {
		supervisor_end_grace(s);
		return;
	}
	if (s->awaited[AWAIT_EVENTS]) {
		supervisor_fail(s, "the router did not finish, so the record may lack events");
	} else if (ended_by_itself(s)) {
		if (s->stop_signal)
			end_as_stopped(s);
		else
			end_with(s, OUTCOME_ABORTED, "wall",
				 s->awaited[AWAIT_OUTPUT] ? "the output was not read in time" :
							    "the monitor did not exit in time");
	}
	event_base_loopbreak(s->base);
}

void supervisor_agent_ended(struct supervisor *s)
{
	/* Init kills what is left by itself, unless it never had an agent. */
	bool never_ran = s->phase == PHASE_BUILDING || s->run.result->outcome == OUTCOME_ERROR;

	s->phase = PHASE_ENDING;
	if (never_ran)
		s->run.runtime->shut_down(SIGKILL);
}

static void begin_running(struct supervisor *s)
{
	struct error err;

	s->phase = PHASE_RUNNING;
	s->started_ms = clock_now_ms();
	FOR_EACH_PART(s, ready)
		if (part->ready(s, &err) < 0) {
			supervisor_fail(s, err.text);
			return;
		}
	supervisor_notify(s, NOTICE_STARTED);
}

void supervisor_await(struct supervisor *s, enum awaited what)
{
	s->awaited[what]++;
}

void supervisor_arrived(struct supervisor *s, enum awaited what)
{
	s->awaited[what]--;
	if (s->phase == PHASE_BUILDING && !s->awaited[AWAIT_START] && !s->built) {
		s->built = true;
		supervisor_notify(s, NOTICE_BUILT);
	}
	if (s->phase == PHASE_BUILDING && !s->awaited[AWAIT_START])
		begin_running(s);
	if (s->awaited[AWAIT_EVENTS])
		return;
	supervisor_notify(s, NOTICE_LAST_EVENT);
	if (!s->awaited[AWAIT_OUTPUT] && !s->awaited[AWAIT_MONITOR])
		event_base_loopbreak(s->base);
}

void supervisor_sandbox_exited(struct supervisor *s)
{
	uint64_t wall_ms = s->run.plan->policy->limits.wall_ms;

	/* The parts come first: when memory runs out, the kernel kills init too. */
	supervisor_notify(s, NOTICE_EXITED);
	if (s->phase < PHASE_ENDING)
		supervisor_fail(s, "the sandbox's init died");
	if (s->started_ms)
		s->run.result->wall_ms = MAX(clock_now_ms() - s->started_ms, 1);
	s->phase = PHASE_DRAINING;
	/* A finished agent's output may wait for its reader until the deadline; another's, briefly.
	 */
	evtimer_del(s->kill_timer);
	if (s->stop_signal || !ended_by_itself(s))
		set_kill_timer(s, DRAIN_TIMEOUT_MS);
	else if (wall_ms != LIMIT_NONE)
		set_kill_timer(s,
			       wall_ms - MIN(wall_ms, s->run.result->wall_ms) + DRAIN_TIMEOUT_MS);
	supervisor_arrived(s, AWAIT_EVENTS);
}

static int create_sandbox(struct supervisor *s, struct error *err)
{
	supervisor_await(s, AWAIT_EVENTS);
	return s->run.runtime->create(s, err);
}

/* We are idle while the agent loads, and would not be when it ends. */
static void tidy_early(struct supervisor *s, enum notice notice)
{
	if (notice == NOTICE_STARTED)
		root_drop_markers(s->run.plan->root);
}

const struct supervisor_part sandbox_part = { .start = create_sandbox, .notice = tidy_early };

struct event *supervisor_watch(struct supervisor *s, int fd, short what, event_callback_fn callback,
			       void *arg)
{
	struct event *event = event_new(s->base, fd, what, callback, arg);

	if (!event || (fd >= 0 && event_add(event, NULL) < 0))
		out_of_memory();
	return event;
}

void supervisor_arm(struct event *event, uint64_t ms)
{
	struct timeval delay = clock_timeval(ms);

	event_add(event, &delay);
}

void supervisor_unwatch(struct event **event)
{
	if (*event)
		event_free(take_ptr(*event));
}

static int start(struct supervisor *s, struct error *err)
{
	struct event_config *config = event_config_new();

	/* With so few descriptors, poll() is as quick as epoll, and has nothing to set up. */
	if (config) {
		event_config_avoid_method(config, "epoll");
		event_config_set_flag(config, EVENT_BASE_FLAG_NOLOCK | EVENT_BASE_FLAG_IGNORE_ENV |
						      EVENT_BASE_FLAG_PRECISE_TIMER |
						      EVENT_BASE_FLAG_NO_CACHE_TIME);
		s->base = event_base_new_with_config(config);
		event_config_free(config);
	}
	if (!s->base || !(s->kill_timer = evtimer_new(s->base, on_kill_timer, s)))
		return fail(err, EIO, "cannot start an event loop");
	for (const struct supervisor_part *part; (part = s->run.parts[s->n_started]);) {
		s->n_started++;
		if (part->start && part->start(s, err) < 0)
			return -EIO;
	}
	return 0;
}

bool supervise(const struct supervision *run)
{
	struct supervisor s = { .run = *run };
	struct error err;

	if (start(&s, &err) < 0)
		supervisor_fail(&s, err.text);
	else if (event_base_dispatch(s.base) != 0)
		supervisor_fail(&s, "the event loop failed");
	run->runtime->kill();
	FOR_EACH_PART(&s, stop)
		part->stop(&s);
	run->runtime->destroy();
	while (s.n_started)
		if (run->parts[--s.n_started]->finish)
			run->parts[s.n_started]->finish(&s, run->result);
	if (s.kill_timer)
		event_free(s.kill_timer);
	if (s.base)
		event_base_free(s.base);
	return !s.build_failed;
}
