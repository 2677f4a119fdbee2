#include "launcher/limits/limits.h"

#include <inttypes.h>
#include <stddef.h>
#include <string.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/json.h"
#include "base/text.h"
#include "launcher/control/jobs.h"
#include "launcher/limits/quotas.h"
#include "launcher/limits/sample.h"
#include "launcher/links/router_link.h"
#include "launcher/streams/streams.h"
#include "launcher/watch/quarantine.h"
#include "policy/decide/decide.h"
#include "policy/parse/quantity.h"

#define CHECK_INTERVAL_MIN_MS 20
#define BACKSTOP_MARGIN_MS 2000

struct limits {
	struct supervisor *s;
	const struct policy_limits *policy;
	struct event *timer;
	struct cgroup *cgroup;
	struct quotas *quotas;
	uint64_t cpu_ms; /* the most that was seen */
};

static uint64_t wall_used(struct limits *limits)
{
	return clock_now_ms() - limits->s->started_ms;
}

static uint64_t idle_used(struct limits *limits)
{
	const struct supervisor *s = limits->s;
	struct router_activity network = router_link_activity(s->router);
	uint64_t last = MAX(s->started_ms, MAX(network.last_ms, streams_last_output(s->streams)));

	last = MAX(last, MAX(jobs_last_ended_ms(), s->released_ms));
	return network.waiting || jobs_running() ? 0 : clock_now_ms() - last;
}

static uint64_t cpu_used(struct limits *limits)
{
	uint64_t ms;

	if (!limits->cgroup || !cgroup_cpu_ms(limits->cgroup, &ms))
		ms = sample_take(limits->s->proc).cpu_ms;
	return limits->cpu_ms = MAX(limits->cpu_ms, ms);
}

static const struct timer {
	const char *key;
	size_t offset; /* in struct policy_limits */
	uint64_t (*used_ms)(struct limits *limits);
	bool per_cpu; /* it is used up as many times faster as there are CPUs */
	const char *what;
} timers[] = {
	{ "wall", offsetof(struct policy_limits, wall_ms), wall_used, false, "ran for" },
	{ "idle", offsetof(struct policy_limits, idle_ms), idle_used, false,
	  "had no output or traffic for" },
	{ "cpu_time", offsetof(struct policy_limits, cpu_time_ms), cpu_used, true,
	  "used CPU time of" },
};

static uint64_t limit_of(const struct limits *limits, const struct timer *timer)
{
	return *(const uint64_t *)((const char *)limits->policy + timer->offset);
}

static void sleep_for(struct limits *limits, uint64_t ms)
{
	struct timeval delay = clock_timeval(ms);

	if (ms != LIMIT_NONE)
		evtimer_add(limits->timer, &delay);
}

void limits_check(struct limits *limits)
{
	uint64_t next_ms = LIMIT_NONE;

	if (limits->s->phase != PHASE_RUNNING || quarantine_holds(limits->s))
		return;
	for (const struct timer *t = timers; t < timers + ARRAY_LEN(timers); t++) {
		uint64_t limit = limit_of(limits, t), used, left;

		if (limit == LIMIT_NONE)
			continue;
		used = t->used_ms(limits);
		if (used >= limit) {
			AUTO_FREE char *text = quantity_format_duration(limit);

			supervisor_abort(limits->s, t->key, "the agent %s %s (limits.%s)", t->what,
					 text, t->key);
			return;
		}
		left = limit - used;
		if (t->per_cpu)
			left = MAX(left / (uint64_t)sysconf(_SC_NPROCESSORS_ONLN),
				   CHECK_INTERVAL_MIN_MS);
		next_ms = MIN(next_ms, left);
	}
	sleep_for(limits, next_ms);
}

void limits_check_counts(struct limits *limits)
{
	if (limits)
		quotas_check(limits->quotas);
}

static void on_timer(int fd, short what, void *arg)
{
	limits_check(arg);
}

struct limits *limits_new(struct supervisor *s)
{
	struct limits *limits = xcalloc(1, sizeof(*limits));

	limits->s = s;
	limits->policy = &s->launch->policy->limits;
	limits->timer = supervisor_watch(s, -1, 0, on_timer, limits);
	return limits;
}

void limits_announce(const struct limits *limits)
{
	const char *id = limits->s->launch->run.id;
	uint64_t wall_ms = limits->policy->wall_ms;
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

int limits_start(struct limits *limits, struct error *err)
{
	limits->cgroup = quotas_make_cgroup(limits->s);
	sleep_for(limits, 0);
	return quotas_start(limits->s, limits->cgroup, &limits->quotas, err);
}

uint64_t limits_backstop_ms(const struct limits *limits)
{
	const struct policy_limits *policy = limits->policy;

	if (policy->wall_ms == LIMIT_NONE)
		return 0;
	return limits->s->started_ms + policy->wall_ms + policy->grace_ms + BACKSTOP_MARGIN_MS;
}

void limits_see_event(struct limits *limits, const json_t *event)
{
	struct supervisor *s = limits->s;

	if (strcmp(json_get_text(event, "reason", ""), REASON_TRIPWIRE) == 0)
		supervisor_abort(s, "tripwire", "the agent tried to reach %s (%s)",
				 json_get_text(event, "url", json_get_text(event, "target", "?")),
				 json_get_text(event, "rule", "?"));
	else if (summary_denials(s->launch->summary) >= limits->policy->denials)
		supervisor_abort(s, "denials",
				 "the agent was denied %" PRIu64 " times (limits.denials)",
				 limits->policy->denials);
	/* The router cuts every connection at that limit, so some event always follows. */
	quotas_check_upload(limits->quotas);
}

void limits_sample_now(struct limits *limits)
{
	if (limits->s->proc >= 0)
		cpu_used(limits);
}

static json_t *describe(const struct limits *limits)
{
	const char *cpu_method = limits->cgroup ? "cgroup" : "sampling";
	json_t *all = json_object();

	for (const struct timer *t = timers; t < timers + ARRAY_LEN(timers); t++)
		if (limit_of(limits, t) != LIMIT_NONE)
			json_object_set_new(
				all, t->key,
				json_pack("{sI ss sb}", "limit_ms", (json_int_t)limit_of(limits, t),
					  "enforced_by", t->per_cpu ? cpu_method : "timer",
					  "best_effort", t->per_cpu && !limits->cgroup));
	if (limits->policy->denials != LIMIT_NONE)
		json_object_set_new(all, "denials",
				    json_pack("{sI ss sb}", "limit",
					      (json_int_t)limits->policy->denials, "enforced_by",
					      "record", "best_effort", false));
	return all;
}

void limits_finish(struct limits *limits)
{
	struct result *result;

	if (!limits)
		return;
	result = &limits->s->launch->result;
	if (limits->cgroup)
		cpu_used(limits);
	result->cpu_ms = MAX(result->cpu_ms, limits->cpu_ms);
	result->limits = describe(limits);
	quotas_finish(limits->quotas, result->limits);
	cgroup_remove(limits->cgroup);
	event_free(limits->timer);
	free(limits);
}
