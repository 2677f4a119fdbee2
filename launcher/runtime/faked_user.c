#include "launcher/runtime/faked_user.h"

#include <string.h>

#include "base/alloc.h"
#include "base/json.h"

static bool recorded;
static char *awaited_user;
static json_int_t awaited_job;

void faked_user_record(struct supervisor *s, const char *by, const char *user)
{
	if (recorded)
		return;
	recorded = true;
	supervisor_record(s, json_pack("{ss ss so}", "event", "faked_user", "by", by, "user",
				       json_from_text(user)));
}

static void on_event(struct supervisor *s, const json_t *event)
{
	const struct account *account = &supervisor_plan(s)->account;
	const char *user = json_get_text(event, "user", NULL);
	AUTO_FREE char *own = NULL;

	if (!user || recorded || awaited_user || account->ids.many ||
	    strcmp(json_get_text(event, "event", ""), "exec") != 0)
		return;
	own = xasprintf("%u", account->uid);
	if (strcmp(user, account->name) == 0 || strcmp(user, own) == 0)
		return;
	awaited_user = xstrdup(user);
	awaited_job = json_integer_value(json_object_get(event, "job"));
}

/* Only its end tells whether the job's user exists. */
static void on_job(struct supervisor *s, const struct job_report *report)
{
	if (!awaited_user || report->kind != JOB_ENDED || report->job != awaited_job)
		return;
	if (report->ended->stage != JOB_FAILED_USER)
		faked_user_record(s, "exec", awaited_user);
	free(take_ptr(awaited_user));
}

static void stop(struct supervisor *s)
{
	if (awaited_user)
		faked_user_record(s, "exec", awaited_user);
	free(take_ptr(awaited_user));
	recorded = false;
}

const struct supervisor_part faked_user_part = {
	.event = on_event, .sees_all = true, .job = on_job, .stop = stop
};
