/* The requests about the run as a whole. */
#include "base/json.h"
#include "launcher/control/control.h"
#include "launcher/control/jobs.h"

static const char *phase_of(const struct supervisor *s)
{
	if (supervisor_phase(s) != PHASE_RUNNING)
		return "ending";
	return supervisor_paused(s) ? "quarantined" : "running";
}

static int on_status(const struct request *request, struct error *err)
{
	struct supervisor *s = request->s;
	AUTO_JSON json_t *result = result_to_json(supervisor_result(s));
	const struct launch_plan *plan = supervisor_plan(s);
	json_t *status = json_pack("{ss ss ss sI sI si}", "run", plan->run.id, "phase", phase_of(s),
				   "egress_hash", plan->egress_hash, "jobs",
				   (json_int_t)jobs_running(), "denials",
				   (json_int_t)supervisor_result(s)->denials, "pid", (int)getpid());

	result_add_inventory(status, result);
	control_answer(request->client, status);
	return 0;
}

static int on_stop(const struct request *request, struct error *err)
{
	uint64_t grace_ms = supervisor_plan(request->s)->policy->limits.grace_ms;
	int r = request_number(request, "grace_ms", INT32_MAX, &grace_ms, err);

	if (r < 0)
		return r;
	supervisor_shut_down(request->s, grace_ms, "stopped on request");
	control_answer(request->client, json_object());
	return 0;
}

static int on_watch(const struct request *request, struct error *err)
{
	request->client->watching = true;
	control_answer(request->client, json_object());
	return 0;
}

static const struct request_kind requests[] = {
	{ "status", WHEN_ENDING, 0, 0, on_status },
	{ "stop", WHEN_ENDING, 0, 0, on_stop },
	{ "watch", WHEN_ENDING, 0, 0, on_watch },
	{ 0 },
};

const struct supervisor_part status_part = { .requests = requests };
