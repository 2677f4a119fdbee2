/* The limits that abort a run. Those on time share a timer that sleeps until one could fire. */
#include "launcher/limits/limits.h"

#include <inttypes.h>
#include <stddef.h>
#include <string.h>

#include "base/clock.h"
#include "base/json.h"
#include "base/text.h"
#include "launcher/agent/agent.h"
#include "launcher/control/control.h"
#include "launcher/control/jobs.h"
#include "launcher/limits/quotas.h"
#include "launcher/links/router_channel.h"
#include "launcher/links/router_start.h"
#include "launcher/streams/console.h"
#include "launcher/streams/notices.h"
#include "policy/decide/decide.h"
#include "policy/parse/quantity.h"

#define CHECK_INTERVAL_MIN_MS 20
#define BACKSTOP_MARGIN_MS 2000
#define MINUTE_MS UINT64_C(60000)
#define FIRST_WARNING_MS (5 * MINUTE_MS)
#define EXTENSION_MAX_MS (MINUTE_MS * 60 * 24 * 365)

static struct limits {
	const struct policy_limits *policy;
	struct event *timer;
	struct cgroup *cgroup;
	struct quotas *quotas;
	uint64_t cpu_ms; /* the most that was seen */
	uint64_t resumed_ms, paused_ms;
	uint64_t warn_at_ms; /* how much is to be left at the next warning; 0 for none */
} limits;

static uint64_t wall_used(struct supervisor *s)
{
	return clock_now_ms() - supervisor_started_ms(s);
}

static uint64_t idle_used(struct supervisor *s)
{
	struct router_activity network = router_channel_activity();
	uint64_t last = MAX(supervisor_started_ms(s),
			    MAX(network.last_ms, streams_last_output(agent_streams())));

	last = MAX(last, MAX(jobs_last_ended_ms(), limits.resumed_ms));
	return network.waiting || jobs_running() ? 0 : clock_now_ms() - last;
}

static uint64_t cpu_used(struct supervisor *s)
{
	uint64_t ms;

	if (!limits.cgroup || !cgroup_cpu_ms(limits.cgroup, &ms))
		ms = supervisor_runtime(s)->measure().cpu_ms;
	return limits.cpu_ms = MAX(limits.cpu_ms, ms);
}

enum { WALL, IDLE, CPU_TIME };

static const struct timer {
	const char *key;
	size_t offset; /* in struct policy_limits */
	uint64_t (*used_ms)(struct supervisor *s);
	bool per_cpu; /* it is used up as many times faster as there are CPUs */
	const char *what;
} timers[] = {
	[WALL] = { "wall", offsetof(struct policy_limits, wall_ms), wall_used, false, "ran for" },
	[IDLE] = { "idle", offsetof(struct policy_limits, idle_ms), idle_used, false,
		   "had no output or traffic for" },
	[CPU_TIME] = { "cpu_time", offsetof(struct policy_limits, cpu_time_ms), cpu_used, true,
		       "used CPU time of" },
};

static uint64_t limit_of(const struct timer *timer)
{
	return *(const uint64_t *)((const char *)limits.policy + timer->offset);
}

static void fire(struct supervisor *s, const struct timer *t)
{
	AUTO_FREE char *text = quantity_format_duration(limit_of(t));

	supervisor_abort(s, t->key, "the agent %s %s (limits.%s)", t->what, text, t->key);
}

uint64_t limits_elapsed_ms(struct supervisor *s)
{
	return supervisor_paused(s) ? limits.paused_ms - supervisor_started_ms(s) : wall_used(s);
}

uint64_t limits_left_ms(struct supervisor *s)
{
	const uint64_t wall_ms = limits.policy->wall_ms;

	return wall_ms == LIMIT_NONE ? LIMIT_NONE : wall_ms - MIN(wall_ms, limits_elapsed_ms(s));
}

/* Five minutes before the deadline, and one. A short run is warned with a quarter of it left. */
static void plan_warnings(struct supervisor *s)
{
	if (console_is_attached() && limits.policy->wall_ms != LIMIT_NONE)
		limits.warn_at_ms = MIN(FIRST_WARNING_MS, limits_left_ms(s) / 4);
}

/* Returns how long it is until the next warning. */
static uint64_t warn_of_deadline(struct supervisor *s)
{
	const uint64_t left_ms = limits_left_ms(s);

	if (limits.warn_at_ms && left_ms <= limits.warn_at_ms) {
		AUTO_FREE char *left =
			quantity_format_duration(MAX((left_ms + 500) / 1000, 1) * 1000);

		notice_tell("the run ends in %s; to add time: agentrun extend %s 30m", left,
			    supervisor_plan(s)->run.id);
		limits.warn_at_ms = left_ms > 2 * MINUTE_MS ? MINUTE_MS : 0;
		if (!limits.warn_at_ms)
			notice_prolong();
	}
	return limits.warn_at_ms ? left_ms - limits.warn_at_ms : LIMIT_NONE;
}

static void check_timers(struct supervisor *s)
{
	uint64_t next_ms = LIMIT_NONE, warning_ms;

	if (supervisor_phase(s) != PHASE_RUNNING || supervisor_paused(s))
		return;
	for (const struct timer *t = timers; t < timers + ARRAY_LEN(timers); t++) {
		uint64_t limit = limit_of(t), used, left;

		if (limit == LIMIT_NONE)
			continue;
		used = t->used_ms(s);
		if (used >= limit) {
			fire(s, t);
			return;
		}
		left = limit - used;
		if (t->per_cpu)
			left = MAX(left / (uint64_t)sysconf(_SC_NPROCESSORS_ONLN),
				   CHECK_INTERVAL_MIN_MS);
		next_ms = MIN(next_ms, left);
	}
	warning_ms = warn_of_deadline(s);
	next_ms = MIN(next_ms, warning_ms);
	if (next_ms != LIMIT_NONE)
		supervisor_arm(limits.timer, next_ms);
}

static void on_timer(int fd, short what, void *arg)
{
	check_timers(arg);
}

static int start(struct supervisor *s, struct error *err)
{
	limits = (struct limits){ .policy = &supervisor_plan(s)->policy->limits,
				  .timer = supervisor_watch(s, -1, 0, on_timer, s) };
	return 0;
}

static void announce_deadline(struct supervisor *s)
{
	const char *id = supervisor_plan(s)->run.id;
	uint64_t wall_ms = limits.policy->wall_ms;
	AUTO_FREE char *duration = NULL;
	time_t deadline;
	char when[32] = "";
	struct tm local;

	if (wall_ms == LIMIT_NONE) {
		say("run %s has no deadline", id);
		return;
	}
	duration = quantity_format_duration(wall_ms);
	deadline = time(NULL) + (time_t)(wall_ms / 1000);
	if (localtime_r(&deadline, &local))
		strftime(when, sizeof(when), "%F %T", &local);
	say("run %s has a deadline in %s, at %s; --timeout changes it", id, duration, when);
}

/* The sandbox ends itself a little after the deadline, in case the supervisor is stopped. */
static void set_backstop(struct supervisor *s)
{
	const struct policy_limits *policy = limits.policy;
	uint64_t end_ms = supervisor_started_ms(s) + policy->wall_ms + policy->grace_ms;
	bool unlimited = policy->wall_ms == LIMIT_NONE || supervisor_paused(s);

	supervisor_runtime(s)->set_deadline(unlimited ? 0 : end_ms + BACKSTOP_MARGIN_MS);
}

int limits_extend(struct supervisor *s, uint64_t ms, struct error *err)
{
	uint64_t *wall_ms = &supervisor_plan(s)->policy->limits.wall_ms;

	if (*wall_ms == LIMIT_NONE)
		return fail(err, EINVAL, "run %s has no deadline to extend",
			    supervisor_plan(s)->run.id);
	if (ms == 0 || ms > EXTENSION_MAX_MS)
		return fail(err, EINVAL, "the time to add must be above zero, and a year at most");
	if (!supervisor_record(s, json_pack("{ss sI sI}", "event", "extend", "added_ms",
					    (json_int_t)ms, "limit_ms",
					    (json_int_t)*wall_ms + (json_int_t)ms)))
		return fail(err, EIO, "the extension cannot be recorded");
	*wall_ms += ms;
	set_backstop(s);
	notice_withdraw();
	plan_warnings(s);
	check_timers(s);
	return 0;
}

static int on_extend(const struct request *request, struct error *err)
{
	uint64_t ms = 0;
	int r = request_number(request, "ms", INT64_MAX, &ms, err) ?:
			limits_extend(request->s, ms, err);

	if (r == 0)
		control_answer(request->client,
			       json_pack("{sI sI}", "limit_ms", (json_int_t)limits.policy->wall_ms,
					 "left_ms", (json_int_t)limits_left_ms(request->s)));
	return r;
}

static int ready(struct supervisor *s, struct error *err)
{
	if (!supervisor_plan(s)->runsc)
		limits.cgroup = quotas_make_cgroup(s);
	supervisor_arm(limits.timer, 0);
	set_backstop(s);
	return quotas_start(s, limits.cgroup, &limits.quotas, err);
}

static void on_notice(struct supervisor *s, enum notice notice)
{
	if (notice == NOTICE_TERMINAL && !supervisor_plan(s)->options->quiet)
		announce_deadline(s);
	/* By the time that the sandbox is ready, gVisor has processes that would stay outside. */
	if (notice == NOTICE_MOUNTED && supervisor_plan(s)->runsc)
		limits.cgroup = quotas_make_cgroup(s);
	if (notice == NOTICE_STARTED)
		plan_warnings(s);
	if (notice == NOTICE_PAUSED)
		limits.paused_ms = clock_now_ms();
	if (notice == NOTICE_RESUMED)
		limits.resumed_ms = clock_now_ms();
	if (notice == NOTICE_PAUSED || notice == NOTICE_RESUMED)
		set_backstop(s);
	/* If the backstop fired, we slept through a deadline, and that is the cause to report. */
	if (notice == NOTICE_RESUMED || notice == NOTICE_GIVING_UP)
		check_timers(s);
	/* The kernel forgets the CPU time of processes that die along with init. */
	if (notice == NOTICE_KILLING && supervisor_runtime(s)->sandbox->proc >= 0)
		cpu_used(s);
	quotas_notice(limits.quotas, notice);
}

/* If we were stopped, the news of the agent's exit can come before a timer that is overdue. */
static void on_job(struct supervisor *s, const struct job_report *report)
{
	uint64_t started_ms = supervisor_started_ms(s);

	if (report->kind == JOB_ENDED && report->job == INIT_MAIN_JOB && !supervisor_paused(s) &&
	    report->ended->at_ms > started_ms &&
	    report->ended->at_ms - started_ms >= limits.policy->wall_ms)
		fire(s, &timers[WALL]);
}

static void on_event(struct supervisor *s, const json_t *event)
{
	if (strcmp(json_get_text(event, "reason", ""), REASON_TRIPWIRE) == 0)
		supervisor_abort(s, "tripwire", "the agent tried to reach %s (%s)",
				 json_get_text(event, "url", json_get_text(event, "target", "?")),
				 json_get_text(event, "rule", "?"));
	else if (supervisor_result(s)->denials >= limits.policy->denials)
		supervisor_abort(s, "denials",
				 "the agent was denied %" PRIu64 " times (limits.denials)",
				 limits.policy->denials);
	/* The router cuts every connection at that limit, so some event always follows. */
	quotas_check_upload(limits.quotas);
}

static json_t *describe(void)
{
	const char *cpu_method = limits.cgroup ? "cgroup" : "sampling";
	json_t *all = json_object();

	for (const struct timer *t = timers; t < timers + ARRAY_LEN(timers); t++)
		if (limit_of(t) != LIMIT_NONE)
			json_object_set_new(all, t->key,
					    json_pack("{sI ss sb}", "limit_ms",
						      (json_int_t)limit_of(t), "enforced_by",
						      t->per_cpu ? cpu_method : "timer",
						      "best_effort", t->per_cpu && !limits.cgroup));
	if (limits.policy->denials != LIMIT_NONE)
		json_object_set_new(all, "denials",
				    json_pack("{sI ss sb}", "limit",
					      (json_int_t)limits.policy->denials, "enforced_by",
					      "record", "best_effort", false));
	return all;
}

/* An amount may have been passed just before the agent ended. */
static void stop(struct supervisor *s)
{
	quotas_check(limits.quotas);
	if (limits.cgroup)
		cpu_used(s);
	if (MAX(supervisor_result(s)->cpu_ms, limits.cpu_ms) >= limits.policy->cpu_time_ms)
		fire(s, &timers[CPU_TIME]);
}

static void finish(struct supervisor *s, struct result *result)
{
	if (limits.cgroup) { /* only an empty one can be removed */
		supervisor_runtime(s)->reap();
		router_end();
		cpu_used(s);
	}
	result->cpu_ms = MAX(result->cpu_ms, limits.cpu_ms);
	result->limits = describe();
	quotas_finish(limits.quotas, result->limits);
	cgroup_remove(limits.cgroup);
	event_free(limits.timer);
}

static const struct request_kind requests[] = { { "extend", 0, 0, 0, on_extend }, { 0 } };

const struct supervisor_part limits_part = { .start = start,
					     .requests = requests,
					     .ready = ready,
					     .notice = on_notice,
					     .job = on_job,
					     .event = on_event,
					     .stop = stop,
					     .finish = finish };
