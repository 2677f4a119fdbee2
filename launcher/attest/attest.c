#include "launcher/attest/attest.h"

#include <string.h>
#include <sys/utsname.h>

#include "base/alloc.h"
#include "base/io.h"
#include "base/json.h"
#include "base/path.h"
#include "base/secret_patterns.h"
#include "base/text.h"
#include "launcher/attest/canaries.h"
#include "overlay/mount/inspect.h"
#include "protocol/init_list.h"
#include "protocol/probe.h"

#define PROBE_TIMEOUT_MS 600000
#define REFUSAL_TIMEOUT_MS 5000
#define FINDINGS_BYTES_MAX (64U << 20)

static json_t *attestation; /* NULL unless a probe has finished */

static struct attest {
	struct canaries canaries;
	int findings; /* the probe's output */
	bool probe_ended;
	bool other_kernel; /* the probe saw one that is not ours */
	struct event *timer;
} * probe;

static bool matches_harmless(const struct launch_plan *plan, const char *where)
{
	const char *relative = *where == '/' ? path_below(where, root_cwd(plan->root)) : NULL;

	return boundary_is_harmless(plan->policy, where) ||
	       (relative && boundary_is_harmless(plan->policy, relative));
}

static void see_credential(struct boundary *b, const struct launch_plan *plan, const char *place,
			   const char *where, const char *kind)
{
	if (matches_harmless(plan, where))
		boundary_loosen(b, CLASS_OFFLINE, "harmless", where,
				"the %s %s seems to hold %s, but is listed as harmless", place,
				where, kind);
	else
		boundary_loosen(b, CLASS_OPEN, "credential", where,
				"a credential is inside: the %s %s holds %s", place, where, kind);
}

static bool is_placeholder(const struct policy *p, const char *name)
{
	for (size_t i = 0; i < p->services.n; i++)
		if (strv_contains(&p->services.v[i]->placeholders, name))
			return true;
	return false;
}

static void list_devices(const struct launch_plan *plan, struct strv *names)
{
	root_list_devices(plan->root, names);
	for (size_t i = 0; i < plan->policy->sandbox.devices.n; i++)
		strv_push(names, plan->policy->sandbox.devices.v[i]);
}

/* Some devices are a way out, as an RDMA card is, and nothing says which. */
static void see_devices(struct boundary *b, const struct launch_plan *plan)
{
	AUTO_STRV struct strv names = { 0 };

	list_devices(plan, &names);
	for (size_t i = 0; i < names.n; i++)
		if (matches_harmless(plan, names.v[i]))
			boundary_loosen(b, CLASS_OFFLINE, "harmless", names.v[i],
					"the device %s is inside, but is listed as harmless",
					names.v[i]);
		else
			boundary_loosen(b, CLASS_OPEN, "device", names.v[i],
					"the device %s is inside, and what it reaches is not known",
					names.v[i]);
}

static void see_launch(struct boundary *b, const struct launch_plan *plan)
{
	const char *kind;

	boundary_see_policy(b, plan->policy);
	see_devices(b, plan);
	for (size_t i = 0; i < plan->env.n; i++) {
		if (!(kind = credential_in_variable(plan->env.v[i])))
			continue;

		AUTO_FREE char *name = xstrndup(plan->env.v[i], strcspn(plan->env.v[i], "="));
		if (!is_placeholder(plan->policy, name))
			see_credential(b, plan, "variable", name, kind);
	}
	for (char **word = plan->options->command; *word; word++)
		if ((kind = credential_in_text(*word, strlen(*word))))
			see_credential(b, plan, "agent's", "command", kind);
}

/* Without a probe, the class is what the policy, the variables and the command show. */
static void estimate_class(struct supervisor *s)
{
	AUTO_BOUNDARY struct boundary b = BOUNDARY_INIT;

	see_launch(&b, supervisor_plan(s));
	supervisor_result(s)->class = b.class;
}

static void free_probe(struct supervisor *s)
{
	AUTO_FREE struct attest *a = take_ptr(probe);

	if (!a)
		return;
	canaries_close(&a->canaries);
	close_fd(&a->findings);
	event_free(a->timer);
}

static bool is_other_kernel(const char *version)
{
	struct utsname ours;

	return uname(&ours) == 0 && strcmp(ours.version, version) != 0;
}

/* Returns how many files the probe looked at, or -1 if it did not get to its end. */
static json_int_t see_findings(struct boundary *b, struct supervisor *s)
{
	AUTO_BUF struct buf text = { 0 };
	json_int_t files = -1;

	if (lseek(probe->findings, 0, SEEK_SET) < 0 ||
	    read_all(probe->findings, FINDINGS_BYTES_MAX, &text) < 0)
		return -1;
	for (size_t at = 0, len; at < text.len; at += len + 1) {
		char *finding = text.data + at, *rest = finding + 1;

		len = strlen(finding);
		if (*finding == PROBE_CREDENTIAL) {
			const char *kind = strsep(&rest, "\t");

			see_credential(b, supervisor_plan(s), "file", rest ?: "", kind);
		} else if (*finding == PROBE_SOCKET) {
			boundary_loosen(b, CLASS_OPEN, "host-socket", rest,
					"%s is a host socket or FIFO within reach", rest);
		} else if (*finding == PROBE_UNSEEN) {
			boundary_loosen(b, CLASS_OPEN, "unseen", rest,
					"%s could not be looked through", rest);
		} else if (*finding == PROBE_KERNEL) {
			probe->other_kernel = is_other_kernel(rest);
		} else if (*finding == PROBE_COUNT) {
			files = strtoll(rest, NULL, 10);
		} else {
			strv_push(&probe->canaries.reached, finding);
		}
	}
	return files;
}

static json_t *places_of(const struct boundary *b, const char *cause)
{
	json_t *places = json_array(), *reason;
	size_t i;

	json_array_foreach(b->reasons, i, reason)
		if (strcmp(json_get_text(reason, "cause", ""), cause) == 0)
			json_array_append(places, json_object_get(reason, "where"));
	return places;
}

static json_t *data_of(const struct root *root)
{
	AUTO_JSON json_t *mounts = root_describe(root);
	json_t *data = json_array(), *mount;
	size_t i;

	json_array_foreach(mounts, i, mount) {
		const char *access = json_get_text(mount, "access", "");

		if (strcmp(access, "system") != 0 && strcmp(access, "scratch") != 0)
			json_array_append(data, mount);
	}
	return data;
}

static json_t *describe(struct supervisor *s, const struct boundary *b, json_t *canaries,
			json_int_t files)
{
	const struct launch_plan *plan = supervisor_plan(s);
	enum boundary_class expect = plan->policy->attest.expect;
	json_t *all = json_pack("{ss ss so ss}", "class", boundary_classes[b->class], "expect",
				boundary_classes[expect], "reasons",
				json_incref(b->reasons) ?: json_array(), "egress_hash",
				plan->egress_hash);
	AUTO_STRV struct strv devices = { 0 };

	list_devices(plan, &devices);
	json_object_set_new(all, "devices", json_from_argv(devices.v ?: (char *[]){ NULL }));
	json_object_update_new(all, boundary_reach(plan->policy));
	json_object_update_new(all, json_pack("{so so so so sI sO}", "data", data_of(plan->root),
					      "host_sockets", places_of(b, "host-socket"),
					      "credentials", places_of(b, "credential"), "canaries",
					      canaries, "files_seen", files, "check",
					      supervisor_runtime(s)->sandbox->check));
	return all;
}

static void queue_event(struct supervisor *s)
{
	json_t *event;

	if (!attestation)
		return;
	event = json_pack("{ss}", "event", "attest");
	json_object_update(event, attestation);
	supervisor_queue(s, event);
}

/* For `agentrun attest`, and for a refusal: there will be no agent. */
static void end_run(struct supervisor *s, const char *refusal)
{
	const struct launch_plan *plan = supervisor_plan(s);

	queue_event(s);
	if (plan->options->attestation) {
		*plan->options->attestation = json_incref(attestation);
		json_object_set_new(attestation, "run", json_string(plan->run.id));
		result_set_outcome(supervisor_result(s), OUTCOME_EXITED, NULL, refusal);
		supervisor_result(s)->exit_code = refusal != NULL;
	} else {
		result_set_outcome(supervisor_result(s), OUTCOME_ERROR, "expect", refusal);
	}
	supervisor_agent_ended(s);
}

static void conclude(struct supervisor *s)
{
	AUTO_BOUNDARY struct boundary b = BOUNDARY_INIT;
	const struct launch_plan *plan = supervisor_plan(s);
	AUTO_JSON json_t *breached = NULL;
	json_int_t files;
	struct error err;
	int r;

	see_launch(&b, plan);
	files = see_findings(&b, s);
	if (files < 0) {
		supervisor_fail(s,
				"attestation failed: its probe did not finish inside the sandbox");
		return;
	}
	if (plan->runsc && !probe->other_kernel) {
		supervisor_fail(s, "attestation failed: its probe ran on the host's kernel");
		return;
	}
	attestation = describe(s, &b, canaries_judge(&probe->canaries, &b), files);
	supervisor_result(s)->class = b.class;
	supervisor_result(s)->attested = true;
	breached = places_of(&b, "canary");
	r = boundary_require(&b, plan->policy->attest.expect, &err);
	if (r == 0 && json_array_size(breached))
		r = fail(&err, EPERM, "the sandbox leaks: a canary did not hold");
	json_object_set_new(attestation, "ok", json_boolean(r == 0));
	free_probe(s);
	if (r < 0 || plan->options->attestation)
		end_run(s, r < 0 ? err.text : NULL);
	else
		supervisor_arrived(s, AWAIT_START);
}

static void on_timer(int fd, short what, void *arg)
{
	struct supervisor *s = arg;

	if (supervisor_phase(s) == PHASE_BUILDING)
		conclude(s);
}

static void on_job(struct supervisor *s, const struct job_report *report)
{
	struct attest *a = probe;

	if (!a || report->job != INIT_PROBE_JOB || report->kind != JOB_ENDED)
		return;
	a->probe_ended = true;
	supervisor_arm(a->timer, a->canaries.tries_router && !a->canaries.router_refused ?
					 REFUSAL_TIMEOUT_MS :
					 0);
}

static bool claim_event(struct supervisor *s, const json_t *event)
{
	struct attest *a = probe;

	if (!a || strcmp(json_get_text(event, "decision", ""), "deny") != 0)
		return false;
	a->canaries.router_refused = true;
	if (a->probe_ended)
		supervisor_arm(a->timer, 0);
	return true;
}

static void add_paths(struct buf *list, enum probe_tag tag, const struct strv *paths)
{
	for (size_t i = 0; i < paths->n; i++) {
		AUTO_FREE char *argument = xasprintf("%c%s", tag, paths->v[i]);

		init_list_add(list, JOB_ARGUMENT, argument);
	}
}

static int start_probe(struct supervisor *s, struct attest *a, struct error *err)
{
	const struct init_start start = { .job = INIT_PROBE_JOB, .streams = 1U << STDOUT_FILENO };
	AUTO_STRV struct strv data = { 0 }, system = { 0 };
	AUTO_BUF struct buf list = { 0 };
	int r = canaries_open(&a->canaries, supervisor_plan(s), &list, err);

	if (r < 0)
		return r;
	root_list_data(supervisor_plan(s)->root, &data, &system);
	add_paths(&list, PROBE_WALK, &data);
	add_paths(&list, PROBE_SKIP, &system);
	init_list_add(&list, JOB_OPERATION, PROBE_OPERATION);
	a->findings = memory_file("findings", "", 0);
	if (a->findings < 0 || supervisor_runtime(s)->start(start, &list, &a->findings) < 0)
		return fail_errno(err, "cannot start the attestation's probe");
	supervisor_arm(a->timer, PROBE_TIMEOUT_MS);
	return 0;
}

static void begin(struct supervisor *s)
{
	const struct launch_plan *plan = supervisor_plan(s);
	struct error err;

	if (plan->policy->attest.expect == CLASS_OPEN && !plan->options->attestation)
		return;
	supervisor_await(s, AWAIT_START);
	probe = xmalloc(sizeof(*probe));
	*probe = (struct attest){ .canaries = { .tcp = -1, .abstract = -1 },
				  .findings = -1,
				  .timer = supervisor_watch(s, -1, 0, on_timer, s) };
	if (start_probe(s, probe, &err) < 0)
		supervisor_fail(s, err.text);
}

int attest_admit_policy(struct supervisor *s, const struct policy *next, struct error *err)
{
	AUTO_BOUNDARY struct boundary b = BOUNDARY_INIT;
	int r;

	boundary_see_policy(&b, next);
	r = boundary_require(&b, supervisor_plan(s)->policy->attest.expect, err);
	if (r == 0)
		supervisor_result(s)->class = MIN(supervisor_result(s)->class, b.class);
	return r;
}

static void on_notice(struct supervisor *s, enum notice notice)
{
	if (notice == NOTICE_BUILT)
		begin(s);
	else if (notice == NOTICE_STARTING)
		queue_event(s);
	else if (notice == NOTICE_STARTED && !attestation)
		estimate_class(s);
}

static void stop(struct supervisor *s)
{
	free_probe(s);
	json_decref(take_ptr(attestation));
}

const struct supervisor_part attest_part = {
	.notice = on_notice, .job = on_job, .claim_event = claim_event, .stop = stop
};
