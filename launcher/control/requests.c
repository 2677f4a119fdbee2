#include "launcher/control/requests.h"

#include <inttypes.h>
#include <string.h>

#include "base/json.h"
#include "launcher/control/discard.h"
#include "launcher/control/jobs.h"
#include "launcher/control/phases.h"
#include "launcher/links/peers.h"
#include "launcher/watch/inventory.h"
#include "launcher/watch/quarantine.h"
#include "protocol/control.h"

int request_number(const struct request *request, const char *key, uint64_t max, uint64_t *out,
		   struct error *err)
{
	const json_t *value = json_object_get(request->fields, key);
	json_int_t number = json_integer_value(value);

	if (!value || json_is_null(value))
		return 0;
	if (!json_is_integer(value) || number < 0 || (uint64_t)number > max)
		return fail(err, EINVAL, "%s must be a whole number from 0 to %" PRIu64, key, max);
	*out = (uint64_t)number;
	return 0;
}

static const char *phase_of(const struct supervisor *s)
{
	if (s->phase != PHASE_RUNNING)
		return "ending";
	return quarantine_holds(s) ? "quarantined" : "running";
}

static int on_status(const struct request *request, struct error *err)
{
	const struct supervisor *s = request->s;
	const struct launch *l = s->launch;
	json_t *status =
		json_pack("{ss ss ss sI sI si}", "run", l->run.id, "phase", phase_of(s),
			  "egress_hash", l->egress_hash, "jobs", (json_int_t)jobs_running(),
			  "denials", (json_int_t)summary_denials(l->summary), "pid", (int)getpid());

	inventory_copy(status, l->result.extra);
	control_answer(request->client, status);
	return 0;
}

static int on_stop(const struct request *request, struct error *err)
{
	uint64_t grace_ms = request->s->launch->policy->limits.grace_ms;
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

enum {
	WHEN_ENDING =
		1 << 0, /* otherwise its answer is the one that every client gets at the end */
	WHEN_WAITING = 1 << 1, /* for the answer to an earlier request */
};

static const struct kind {
	const char *name;
	unsigned when;
	size_t fds_min, fds_max;
	int (*handle)(const struct request *request, struct error *err);
} kinds[] = {
	{ "exec", 0, 1, 4, jobs_exec },
	{ "signal", WHEN_WAITING, 0, 0, jobs_signal },
	{ "discard", 0, 1, 2, discard_take },
	{ "connect", WHEN_ENDING, 1, 1, peers_answer },
	{ "policy", 0, 1, 1, phases_set },
	{ "status", WHEN_ENDING, 0, 0, on_status },
	{ "stop", WHEN_ENDING, 0, 0, on_stop },
	{ "watch", WHEN_ENDING, 0, 0, on_watch },
	{ "quarantine", 0, 0, 0, quarantine_on_request },
	{ "release", 0, 0, 0, quarantine_on_release },
};

int requests_handle(struct client *client, struct msg *msg, struct error *err)
{
	AUTO_JSON json_t *fields =
		json_loadb((const char *)msg->data, msg->len, JSON_REJECT_DUPLICATES, NULL);
	const struct request request = { client, client->s, fields, msg };
	const char *name = json_get_text(fields, "request", NULL);

	if (msg->type != CONTROL_VERSION)
		return fail(err, EPROTO,
			    "this run speaks version %d of the control protocol, not %" PRIu32
			    ": use the agentrun that started it",
			    CONTROL_VERSION, msg->type);
	if (!name)
		return fail(err, EBADMSG, "a request is a JSON object with the key \"request\"");
	for (const struct kind *kind = kinds; kind < kinds + ARRAY_LEN(kinds); kind++) {
		if (strcmp(kind->name, name) != 0)
			continue;
		if (msg->n_fds < kind->fds_min || msg->n_fds > kind->fds_max)
			return fail(err, EBADMSG, "%s came with %zu descriptors", name, msg->n_fds);
		if (client->abandon && !(kind->when & WHEN_WAITING))
			return fail(err, EBUSY, "a connection takes one request at a time");
		if (client->s->phase > PHASE_RUNNING && !(kind->when & WHEN_ENDING))
			return 0;
		return kind->handle(&request, err);
	}
	return fail(err, ENOSYS, "this run does not know the request \"%s\"", name);
}
