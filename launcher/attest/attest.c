#include "launcher/attest/attest.h"

#include <signal.h>
#include <string.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/json.h"
#include "base/path.h"
#include "base/secret_patterns.h"
#include "base/text.h"
#include "launcher/attest/canaries.h"
#include "launcher/runtime/init_link.h"
#include "overlay/mount/inspect.h"
#include "protocol/init_list.h"
#include "protocol/probe.h"

#define PROBE_TIMEOUT_MS 600000
#define REFUSAL_TIMEOUT_MS 5000
#define FINDINGS_BYTES_MAX (64U << 20)

struct attest {
	struct canaries canaries;
	int findings; /* the probe's output */
	bool probe_ended;
	struct event *timer;
};

static bool matches_harmless(const struct launch *l, const char *where)
{
	const struct strv *patterns = &l->policy->attest.harmless;
	const char *relative = *where == '/' ? path_below(where, root_cwd(l->root)) : NULL;

	for (size_t i = 0; i < patterns->n; i++)
		if (text_glob(patterns->v[i], where) ||
		    (relative && text_glob(patterns->v[i], relative)))
			return true;
	return false;
}

static void see_credential(struct boundary *b, const struct launch *l, const char *place,
			   const char *where, const char *kind)
{
	if (matches_harmless(l, where))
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

static void see_launch(struct boundary *b, const struct launch *l)
{
	const char *kind;

	boundary_see_policy(b, l->policy);
	for (size_t i = 0; i < l->env.n; i++) {
		if (!(kind = credential_in_variable(l->env.v[i])))
			continue;

		AUTO_FREE char *name = xstrndup(l->env.v[i], strcspn(l->env.v[i], "="));
		if (!is_placeholder(l->policy, name))
			see_credential(b, l, "variable", name, kind);
	}
	for (char **word = l->options->command; *word; word++)
		if ((kind = credential_in_text(*word, strlen(*word))))
			see_credential(b, l, "agent's", "command", kind);
}

void attest_estimate(struct launch *l)
{
	AUTO_BOUNDARY struct boundary b = BOUNDARY_INIT;

	if (l->attestation)
		return;
	see_launch(&b, l);
	l->class = b.class;
}

/* Returns how many files the probe looked at, or -1 if it did not get to its end. */
static json_int_t see_findings(struct boundary *b, struct supervisor *s)
{
	AUTO_BUF struct buf text = { 0 };
	json_int_t files = -1;

	if (lseek(s->attest->findings, 0, SEEK_SET) < 0 ||
	    read_all(s->attest->findings, FINDINGS_BYTES_MAX, &text) < 0)
		return -1;
	for (size_t at = 0, len; at < text.len; at += len + 1) {
		char *finding = text.data + at, *rest = finding + 1;

		len = strlen(finding);
		if (*finding == PROBE_CREDENTIAL) {
			const char *kind = strsep(&rest, "\t");

			see_credential(b, s->launch, "file", rest ?: "", kind);
		} else if (*finding == PROBE_SOCKET) {
			boundary_loosen(b, CLASS_OPEN, "host-socket", rest,
					"%s is a host socket or FIFO within reach", rest);
		} else if (*finding == PROBE_UNSEEN) {
			boundary_loosen(b, CLASS_OPEN, "unseen", rest,
					"%s could not be looked through", rest);
		} else if (*finding == PROBE_COUNT) {
			files = strtoll(rest, NULL, 10);
		} else {
			strv_push(&s->attest->canaries.reached, finding);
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

static json_t *describe(const struct launch *l, const struct boundary *b, json_t *canaries,
			json_int_t files)
{
	enum boundary_class expect = l->policy->attest.expect;
	json_t *all =
		json_pack("{ss ss so ss}", "class", boundary_classes[b->class], "expect",
			  boundary_classes[expect], "reasons",
			  json_incref(b->reasons) ?: json_array(), "egress_hash", l->egress_hash);

	json_object_update_new(all, boundary_reach(l->policy));
	json_object_update_new(all, json_pack("{so so so so sI sO}", "data", data_of(l->root),
					      "host_sockets", places_of(b, "host-socket"),
					      "credentials", places_of(b, "credential"), "canaries",
					      canaries, "files_seen", files, "check", l->check));
	return all;
}

void attest_record(struct launch *l)
{
	json_t *event;

	if (!l->attestation)
		return;
	event = json_pack("{ss}", "event", "attest");
	json_object_update(event, l->attestation);
	launch_record(l, event);
}

/* For `agentrun attest`, and for a refusal: there will be no agent. */
static void end_run(struct supervisor *s, const char *refusal)
{
	struct launch *l = s->launch;

	attest_record(l);
	if (l->options->attestation) {
		*l->options->attestation = json_incref(l->attestation);
		json_object_set_new(l->attestation, "run", json_string(l->run.id));
		launch_set_outcome(l, OUTCOME_EXITED, NULL, refusal);
		l->result.exit_code = refusal != NULL;
	} else {
		launch_set_outcome(l, OUTCOME_ERROR, "expect", refusal);
	}
	s->phase = PHASE_ENDING;
	init_link_shut_down(s->init, SIGKILL);
}

static void conclude(struct supervisor *s)
{
	AUTO_BOUNDARY struct boundary b = BOUNDARY_INIT;
	struct launch *l = s->launch;
	AUTO_JSON json_t *fallen = NULL;
	json_int_t files;
	struct error err;
	int r;

	see_launch(&b, l);
	files = see_findings(&b, s);
	if (files < 0) {
		supervisor_fail(s,
				"attestation failed: its probe did not finish inside the sandbox");
		return;
	}
	l->attestation = describe(l, &b, canaries_judge(&s->attest->canaries, &b), files);
	l->class = b.class;
	fallen = places_of(&b, "canary");
	r = boundary_require(&b, l->policy->attest.expect, &err);
	if (r == 0 && json_array_size(fallen))
		r = fail(&err, EPERM, "the sandbox leaks: a canary did not hold");
	json_object_set_new(l->attestation, "ok", json_boolean(r == 0));
	attest_free(s);
	if (r < 0 || l->options->attestation)
		end_run(s, r < 0 ? err.text : NULL);
	else
		supervisor_arrived(s, AWAIT_ATTESTATION);
}

static void on_timer(int fd, short what, void *arg)
{
	struct supervisor *s = arg;

	if (s->phase == PHASE_BUILDING)
		conclude(s);
}

static void conclude_within(struct attest *a, uint64_t ms)
{
	struct timeval delay = clock_timeval(ms);

	evtimer_add(a->timer, &delay);
}

void attest_probe_ended(struct supervisor *s)
{
	struct attest *a = s->attest;

	if (!a)
		return;
	a->probe_ended = true;
	conclude_within(a, a->canaries.tries_router && !a->canaries.router_refused ?
				   REFUSAL_TIMEOUT_MS :
				   0);
}

bool attest_takes_event(struct supervisor *s, const json_t *event)
{
	struct attest *a = s->attest;

	if (!a || strcmp(json_get_text(event, "decision", ""), "deny") != 0)
		return false;
	a->canaries.router_refused = true;
	if (a->probe_ended)
		conclude_within(a, 0);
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
	int r = canaries_open(&a->canaries, s->launch, &list, err);

	if (r < 0)
		return r;
	root_list_data(s->launch->root, &data, &system);
	add_paths(&list, PROBE_WALK, &data);
	add_paths(&list, PROBE_SKIP, &system);
	init_list_add(&list, JOB_OPERATION, PROBE_OPERATION);
	a->findings = memory_file("findings", "", 0);
	if (a->findings < 0 || init_link_start(s->init, start, &list, &a->findings) < 0)
		return fail_errno(err, "cannot start the attestation's probe");
	conclude_within(a, PROBE_TIMEOUT_MS);
	return 0;
}

bool attest_begin(struct supervisor *s)
{
	const struct launch *l = s->launch;
	struct error err;

	if (l->attestation || (l->policy->attest.expect == CLASS_OPEN && !l->options->attestation))
		return false;
	s->awaited |= AWAIT_ATTESTATION;
	s->attest = xmalloc(sizeof(*s->attest));
	*s->attest = (struct attest){ .canaries = { .tcp = -1, .abstract = -1 },
				      .findings = -1,
				      .timer = supervisor_watch(s, -1, 0, on_timer, s) };
	if (start_probe(s, s->attest, &err) < 0)
		supervisor_fail(s, err.text);
	return true;
}

int attest_admit_policy(struct launch *l, const struct policy *next, struct error *err)
{
	AUTO_BOUNDARY struct boundary b = BOUNDARY_INIT;
	int r;

	boundary_see_policy(&b, next);
	r = boundary_require(&b, l->policy->attest.expect, err);
	if (r == 0)
		l->class = MIN(l->class, b.class);
	return r;
}

void attest_free(struct supervisor *s)
{
	AUTO_FREE struct attest *a = take_ptr(s->attest);

	if (!a)
		return;
	canaries_close(&a->canaries);
	close_fd(&a->findings);
	event_free(a->timer);
}
