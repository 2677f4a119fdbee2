/* Notes what a live workspace holds while the agent works, between the supervisor's other events.
 */
#include "overlay/changes/survey.h"

#include "launcher/core/supervisor.h"

static struct survey *survey;
static struct event *timer;

static void stop(struct supervisor *s)
{
	supervisor_unwatch(&timer);
	survey_free(take_ptr(survey));
}

static void on_timer(int fd, short what, void *s)
{
	int rest_ms = supervisor_phase(s) <= PHASE_RUNNING ? survey_step(survey) : -1;

	if (rest_ms < 0)
		stop(s);
	else
		supervisor_arm(timer, (uint64_t)rest_ms);
}

/* The first step comes while the agent loads, and is all that a small workspace needs. */
static void begin(struct supervisor *s)
{
	const struct launch_plan *plan = supervisor_plan(s);
	const char *source = plan->policy->files.workspace.source;

	if (source && *source == '/' && !plan->options->remove &&
	    (survey = survey_start(plan->run.path)) && survey_step(survey) < 0)
		stop(s);
}

static void on_notice(struct supervisor *s, enum notice notice)
{
	if (notice == NOTICE_LOADING)
		begin(s);
	if (notice == NOTICE_STARTED && survey) {
		timer = supervisor_watch(s, -1, 0, on_timer, s);
		supervisor_arm(timer, 0);
	}
}

const struct supervisor_part survey_part = { .notice = on_notice, .stop = stop };
