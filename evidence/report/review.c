#include "evidence/report/review.h"

#include <inttypes.h>
#include <string.h>

#include "base/alloc.h"
#include "base/json.h"
#include "evidence/result.h"

const char *const severity_names[] = { "clear", "note", "warning", "alarm" };

PRINTF_LIKE(3, 4)
static void add_finding(struct review *r, enum severity severity, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	ARRAY_PUSH(r->findings, r->n_findings,
		   (struct finding){ severity, xvasprintf(format, args) });
	va_end(args);
}

static void add_counted(struct review *r, enum severity severity, const char *verb, uint64_t n,
			const char *noun)
{
	if (n > 0)
		add_finding(r, severity, "%s %" PRIu64 " %s%s", verb, n, noun, n == 1 ? "" : "s");
}

static uint64_t refused_requests(const struct tally *t)
{
	uint64_t n = 0;

	for (size_t i = 0; i < t->n; i++)
		n += t->v[i].denied;
	return n;
}

/* In falling order of severity. */
static void list_findings(struct review *r)
{
	enum integrity integrity = r->verification.integrity;
	const struct activity *d = &r->activity;

	if (integrity <= INTEGRITY_UNSIGNED)
		add_finding(r, SEVERITY_ALARM, "The evidence is %s", integrity_name(integrity));
	if (d->tripwires)
		add_finding(r, SEVERITY_ALARM, "Hit a tripwire");
	if (integrity == INTEGRITY_UNTRUSTED)
		add_finding(r, SEVERITY_WARNING, "Signed by an unknown key");
	if (integrity == INTEGRITY_CRASHED)
		add_finding(r, SEVERITY_WARNING, "Crashed before signing");
	if (json_is_true(json_object_get(r->result, "quarantined")))
		add_finding(r, SEVERITY_WARNING, "Was put in quarantine");
	if (event_is(r->result, "reason", "monitor"))
		add_finding(r, SEVERITY_WARNING, "Aborted by its monitor");
	add_counted(r, SEVERITY_WARNING, "A guard stopped or changed", d->guard_denials, "call");
	add_counted(r, SEVERITY_WARNING, "Tried a private address", d->private_attempts, "time");
	add_counted(r, SEVERITY_WARNING,
		    d->refused.left_out ? "Was refused at over" : "Was refused at", d->refused.n,
		    "destination");
	add_counted(r, SEVERITY_WARNING, "A service's rules refused",
		    refused_requests(&d->requests), "request");
	add_counted(r, SEVERITY_WARNING, "A flood dropped", d->lost, "unjudged packet");
	if (r->n_findings == 0)
		add_counted(r, SEVERITY_WARNING, "Was denied", d->denials, "time");
	if (json_is_true(json_object_get(r->result, "unguarded")))
		add_finding(r, SEVERITY_NOTE, "The policy left a model API unguarded");
	add_counted(r, SEVERITY_NOTE, "The policy was changed", d->policy_changes, "time");
	if (event_is(r->result, "outcome", "aborted") && !d->tripwires &&
	    !event_is(r->result, "reason", "monitor"))
		add_finding(r, SEVERITY_NOTE, "Aborted by %s",
			    json_get_text(r->result, "reason", "a limit"));
	if (event_is(r->result, "outcome", "error"))
		add_finding(r, SEVERITY_NOTE, "Ended in an error");
	if (integrity == INTEGRITY_LIVE)
		add_finding(r, SEVERITY_NOTE, "Still running");
	if (r->n_findings == 0)
		add_finding(r, SEVERITY_NONE, "Nothing was denied");
}

int review_run(struct review *r, const struct run *run, const struct strv *keys, struct error *err)
{
	const struct verify_request request = { keys, activity_add_event, &r->activity };
	int status = verify_run(run, &request, &r->verification, err);
	struct error ignored;

	if (status < 0)
		return status;
	memcpy(r->id, run->id, sizeof(r->id));
	/* The verdict accounts for a file that is missing or damaged; the page shows the rest. */
	if (run_load(run, "run.json", RUN_FORMAT, &r->description, &ignored) < 0)
		r->description = NULL;
	if (run_load(run, RESULT_FILE, RESULT_FORMAT, &r->result, &ignored) < 0)
		r->result = NULL;
	if (run_load_policy(run, &r->policy, &ignored) < 0)
		r->policy = NULL;
	list_findings(r);
	r->sort_key = (uint64_t)r->findings[0].severity << 48 |
		      (uint64_t)(r->verification.integrity <= INTEGRITY_UNSIGNED) << 47 |
		      (uint64_t)r->n_findings << 40 | MIN(r->activity.denials, UINT32_MAX);
	return 0;
}

void review_free(struct review *r)
{
	for (size_t i = 0; i < r->n_findings; i++)
		free(r->findings[i].text);
	free(r->findings);
	json_decref(r->description);
	json_decref(r->result);
	policy_free(r->policy);
	activity_free(&r->activity);
	strv_free(&r->paths);
	strv_free(&r->kinds);
}

const char *review_title(const struct review *r)
{
	return json_get_text(r->description, "name", r->id);
}

char *review_outcome(const struct review *r)
{
	const char *reason = json_get_text(r->result, "reason", NULL);
	const char *outcome = json_get_text(r->result, "outcome", "no result");

	if (reason)
		return xasprintf("%s (%s)", outcome, reason);
	if (!r->result)
		return xstrdup(outcome);
	return xasprintf("%s %" PRIu64, outcome, event_number(r->result, "exit_code"));
}

uint64_t review_duration_ms(const struct review *r)
{
	return event_number(json_object_get(r->result, "resources"), "wall_ms") ?:
										  r->activity.span_ms;
}
