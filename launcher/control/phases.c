#include "launcher/control/phases.h"

#include <string.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/io.h"
#include "base/json.h"
#include "base/text.h"
#include "launcher/attest/attest.h"
#include "launcher/links/router_channel.h"
#include "policy/compare/compare.h"
#include "policy/decide/rules.h"
#include "policy/phase.h"

#define POLICY_TEXT_MAX (64U << 20)
#define PHASES_MAX 4096

/* A change that the router has yet to confirm. */
struct change {
	struct client *client; /* NULL once it has left */
	json_t *facts, *reply;
	STAILQ_ENTRY(change) next;
};

static STAILQ_HEAD(, change) changes = STAILQ_HEAD_INITIALIZER(changes);
static char first_hash[POLICY_HASH_MAX];
static size_t published_at_launch;
static struct policy *first; /* the launch's rules and services, once they have been replaced */

static int start(struct supervisor *s, struct error *err)
{
	memcpy(first_hash, supervisor_plan(s)->egress_hash, sizeof(first_hash));
	supervisor_result(s)->egress_hash = first_hash;
	supervisor_result(s)->phases = json_array();
	published_at_launch = supervisor_plan(s)->policy->network.publish.n;
	return 0;
}

static int read_policy(int fd, struct policy **out, struct error *err)
{
	AUTO_BUF struct buf text = { 0 };
	struct stat st;

	if (fstat(fd, &st) < 0 || !S_ISREG(st.st_mode) || lseek(fd, 0, SEEK_SET) < 0)
		return fail(err, EBADMSG, "the policy must come as a regular file");
	if (read_all(fd, POLICY_TEXT_MAX, &text) < 0)
		return fail_errno(err, "cannot read the policy");
	return policy_from_text(buf_str(&text), text.len, out, err);
}

static bool has_secret_of(const struct service *known, const struct service *service)
{
	const struct service_secret *secret = &service->secret;

	if (!known)
		return secret->kind == SECRET_NONE;
	return known->secret.kind == secret->kind &&
	       (secret->kind == SECRET_NONE || strcmp(known->secret.source, secret->source) == 0);
}

/* The link, the gateway, the CA files and the hidden secrets cannot change after the launch. */
static int check_supported(const struct policy *launched, const struct policy *next,
			   struct error *err)
{
	if (launched->network.widen != WIDEN_YES &&
	    ((decide_may_use_udp(next) && !decide_may_use_udp(launched)) ||
	     (decide_may_use_ipv6(next) && !decide_may_use_ipv6(launched))))
		return fail(err, EPERM,
			    "the policy needs UDP or IPv6, and the run started with neither that "
			    "nor widen = yes");
	if (next->services.n && !launched->services.n)
		return fail(err, EPERM,
			    "a run that started with no [service] cannot get one: start it with "
			    "the service, and take that away until it is needed");
	for (size_t i = 0; i < next->services.n; i++) {
		const struct service *service = next->services.v[i];

		if (!has_secret_of(service_find(&launched->services, service->name), service))
			return fail(err, EPERM,
				    "[service %s] must have the secret that it had at the start",
				    service->name);
	}
	return 0;
}

/* A view that borrows all but network.map.v, which is to be freed. */
static struct policy without_runs(struct policy view)
{
	const struct rules all = view.network.map;

	view.network.widen = WIDEN_NO;
	view.network.map = (struct rules){ 0 };
	for (size_t i = 0; i < all.n; i++)
		if (!text_after(all.v[i].to.name ?: "", HOST_RUN_PREFIX))
			ARRAY_PUSH(view.network.map.v, view.network.map.n, all.v[i]);
	rules_sort(&view.network.map);
	return view;
}

static bool may_widen_to(const struct policy *launched, const struct policy *wanted)
{
	if (launched->network.widen != WIDEN_RUNS)
		return launched->network.widen;

	const struct policy before = without_runs(phase_preview(wanted, launched)),
			    after = without_runs(*wanted);
	AUTO_COMPARISON struct comparison c = policy_compare(&before, &after, NULL);

	free(before.network.map.v);
	free(after.network.map.v);
	return wanted->network.widen != WIDEN_YES && !(c.relation & RELATION_WIDER);
}

/* Returns the enum relation. Whether a run may widen is settled at its start. */
static int judge(const struct policy *current, struct policy next, bool may_widen,
		 struct error *err)
{
	AUTO_COMPARISON struct comparison c = { 0 };

	if (may_widen)
		next.network.widen = current->network.widen;
	c = policy_compare(current, &next, NULL);
	if (c.relation & RELATION_WIDER && !may_widen)
		return fail(err, EPERM,
			    "the policy is wider than the run's (%s, by %s); only a run that "
			    "started with widen = yes under [network] can be widened, or with "
			    "ask = yes",
			    c.v[0].witness, c.v[0].second);
	return (int)(c.relation & RELATION_WIDER ?: c.relation);
}

/* Keeps the policy in the run's directory, and returns a copy for the router. */
static int store(const struct launch_plan *plan, const struct policy *policy, const char *name,
		 struct error *err)
{
	AUTO_FREE char *text = policy_format(policy);
	AUTO_CLOSE int copy = memory_file("agentrun-policy", text, strlen(text));

	if (copy < 0 || write_new(plan->run.fd, name, 0600, text, strlen(text)) < 0) {
		int r = fail_errno(err, "cannot write %s/%s", plan->run.path, name);

		(void)unlinkat(plan->run.fd, name, 0);
		return r;
	}
	return take_fd(&copy);
}

static void abandon(void *pending)
{
	((struct change *)pending)->client = NULL;
}

static void adopt(struct supervisor *s, struct policy *next, enum relation relation,
		  const char *file, const struct amendment *how)
{
	const struct launch_plan *plan = supervisor_plan(s);
	struct result *result = supervisor_result(s);
	struct change *change = xmalloc(sizeof(*change));

	change->client = how->client;
	change->facts = json_pack("{ss}", "previous_hash", plan->egress_hash);
	change->reply = json_incref(how->reply) ?: json_object();
	supervisor_set_policy(s, next);
	json_object_update_new(change->facts,
			       json_pack("{ss ss ss}", "egress_hash", plan->egress_hash, "change",
					 relation_name(relation), "file", file));
	json_object_update(change->facts, how->facts);
	json_array_append(result->phases, change->facts);
	result->widened |= relation == RELATION_WIDER;
	STAILQ_INSERT_TAIL(&changes, change, next);
	if (how->client) {
		how->client->abandon = abandon;
		how->client->pending = change;
	}
}

/* May take the policy. */
static int begin_phase(struct supervisor *s, struct policy **next, const struct amendment *how,
		       struct error *err)
{
	const struct launch_plan *plan = supervisor_plan(s);
	const struct policy *launched = first ?: plan->policy;
	size_t n_phases = json_array_size(supervisor_result(s)->phases);
	AUTO_FREE char *file = xasprintf("policy.%zu.ini", n_phases + 1);
	const struct policy preview = phase_preview(plan->policy, *next);
	AUTO_CLOSE int text = -1;
	int relation, r;

	if (n_phases == PHASES_MAX)
		return fail(err, E2BIG, "a run's policy can change %d times at most", PHASES_MAX);
	relation = judge(plan->policy, preview, may_widen_to(launched, &preview), err);
	r = relation < 0 ? relation : check_supported(launched, *next, err);
	r = r ?: attest_admit_policy(s, &preview, err);
	if (r == 0 && how->before)
		r = how->before(how->arg, err);
	if (r < 0)
		return r;
	text = store(plan, &preview, file, err);
	if (text < 0)
		return text;
	adopt(s, *next, how->widens ? RELATION_WIDER : (enum relation)relation, file, how);
	if (!first)
		first = take_ptr(*next);
	router_channel_send(ROUTER_POLICY, NULL, 0, &text, 1);
	return 0;
}

static int add_rules(const struct policy *current, const struct strv *rules, struct policy **out,
		     struct error *err)
{
	AUTO_FREE char *present = policy_format(current);
	AUTO_BUF struct buf text = { 0 };

	buf_printf(&text, "%s\n[network]\n", present);
	for (size_t i = 0; rules && i < rules->n; i++)
		buf_printf(&text, "%s\n", rules->v[i]);
	return policy_from_text(text.data, text.len, out, err);
}

int phases_amend(struct supervisor *s, const struct amendment *amendment, struct error *err)
{
	const struct policy *current = supervisor_plan(s)->policy;
	AUTO_POLICY struct policy *meanwhile = NULL, *next = NULL;
	int r = 0;

	if (amendment->once)
		r = add_rules(current, amendment->once, &meanwhile, err) ?:
			    attest_admit_policy(s, meanwhile, err);
	r = r ?: add_rules(current, amendment->rules, &next, err);
	return r ?: begin_phase(s, &next, amendment, err);
}

/* The launch's own policy stays good for a phase, whatever has been published since. */
static int check_fixed_keys(const struct policy *current, const struct policy *next,
			    struct error *err)
{
	struct policy launched = *current;

	launched.network.publish.n = published_at_launch;
	return phase_check(&launched, next, err) == 0 ? 0 : phase_check(current, next, err);
}

static int on_request(const struct request *request, struct error *err)
{
	AUTO_POLICY struct policy *next = NULL;
	int r = read_policy(request->msg->fds[0], &next, err);

	r = r ?: check_fixed_keys(supervisor_plan(request->s)->policy, next, err);
	return r     ?:
		       begin_phase(request->s, &next,
				   &(struct amendment){ .client = request->client }, err);
}

static struct change *take_change(void)
{
	struct change *change = STAILQ_FIRST(&changes);

	if (change)
		STAILQ_REMOVE_HEAD(&changes, next);
	return change;
}

static int on_confirmed(struct supervisor *s, const void *payload, struct error *err)
{
	AUTO_FREE struct change *change = take_change();
	AUTO_JSON json_t *facts = change ? change->facts : NULL;
	AUTO_JSON json_t *reply = change ? change->reply : NULL;
	json_t *event;

	if (!change)
		return fail(err, EBADMSG, "the router took a policy that it was never given");
	event = json_pack("{ss}", "event", "policy");
	json_object_update(event, facts);
	json_object_update(reply, facts);
	if (supervisor_record(s, event) && change->client)
		control_answer(change->client, json_incref(reply));
	else if (change->client)
		change->client->abandon = NULL;
	return 0;
}

static const struct request_kind requests[] = { { "policy", 0, 1, 1, on_request }, { 0 } };
const struct supervisor_part phases_part = { .start = start,
					     .requests = requests,
					     .router_request = ROUTER_POLICY_SET,
					     .answer_router = on_confirmed };

void phases_finish(void)
{
	for (struct change *change; (change = take_change()); free(change)) {
		json_decref(change->facts);
		json_decref(change->reply);
	}
	policy_free(take_ptr(first));
}
