#include "launcher/limits/sampler.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "launcher/limits/activity.h"

#define INTERVAL_MIN_MS 20
#define INTERVAL_MAX_MS 1000
/* Sampling rests this many times as long as it works. */
#define REST_RATIO 10
/* An idle sandbox is looked at again after this fraction of the time that it has been idle. */
#define IDLE_RATIO 2

struct sampler {
	struct supervisor *s;
	sampler_take *take;
	void *arg;
	struct event *timer;
	struct activity *activity;
	uint64_t interval_ms; /* as the last sample chose it */
	uint64_t active_ms;   /* when there was last a sign of work */
	bool again;
	bool dozing; /* the timer is set to more than the interval */
};

static uint64_t own_cpu_ms(void)
{
	struct timespec used;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
	return (uint64_t)used.tv_sec * 1000 + (uint64_t)used.tv_nsec / 1000000;
}

static void doze(struct sampler *sampler)
{
	uint64_t now = clock_now_ms(), rest = (now - sampler->active_ms) / IDLE_RATIO;

	/* All idle runs of a machine wake in the same instant, which costs its CPUs far less. */
	if (rest >= INTERVAL_MAX_MS)
		rest = INTERVAL_MAX_MS - now % INTERVAL_MAX_MS;
	else
		rest = MAX(rest, sampler->interval_ms);
	sampler->dozing = rest > sampler->interval_ms;
	if (sampler->dozing)
		activity_set_alarms(sampler->activity);
	supervisor_arm(sampler->timer, rest);
}

static void sample(struct sampler *sampler)
{
	uint64_t began_ms = own_cpu_ms(), next_ms;

	sampler->dozing = false;
	sampler->active_ms = clock_now_ms();
	next_ms = sampler->take(sampler->arg);
	if (next_ms == SAMPLER_STOP)
		return;
	sampler->again = next_ms == SAMPLER_AGAIN;
	next_ms = MAX(next_ms, (own_cpu_ms() - began_ms) * REST_RATIO);
	sampler->interval_ms = MAX(MIN(next_ms, INTERVAL_MAX_MS), INTERVAL_MIN_MS);
	supervisor_arm(sampler->timer, sampler->interval_ms);
}

/* Sampling goes on during the grace of another abort, when memory can still run out. */
static void on_due(int fd, short what, void *arg)
{
	struct sampler *sampler = arg;

	if (supervisor_phase(sampler->s) == PHASE_DRAINING)
		return;
	if (activity_is_idle(sampler->activity) && !sampler->again)
		doze(sampler);
	else
		sample(sampler);
}

void sampler_wake(struct sampler *sampler)
{
	if (!sampler)
		return;
	sampler->active_ms = clock_now_ms();
	if (sampler->dozing)
		supervisor_arm(sampler->timer, INTERVAL_MIN_MS);
	sampler->dozing = false;
}

struct sampler *sampler_start(struct supervisor *s, sampler_take *take, void *arg)
{
	struct sampler *sampler = xmalloc(sizeof(*sampler));

	*sampler = (struct sampler){ .s = s,
				     .take = take,
				     .arg = arg,
				     .timer = supervisor_watch(s, -1, 0, on_due, sampler),
				     .activity = activity_new(s, on_due, sampler) };
	supervisor_arm(sampler->timer, INTERVAL_MIN_MS);
	return sampler;
}

void sampler_free(struct sampler *sampler)
{
	if (!sampler)
		return;
	supervisor_unwatch(&sampler->timer);
	activity_stop(sampler->activity);
	free(sampler);
}
