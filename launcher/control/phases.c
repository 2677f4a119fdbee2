#include "launcher/control/phases.h"

#include <string.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/io.h"
#include "base/json.h"
#include "launcher/attest/attest.h"
#include "launcher/limits/model_usage.h"
#include "launcher/links/outbox.h"
#include "launcher/watch/inventory.h"
#include "policy/compare/compare.h"
#include "policy/phase.h"
#include "protocol/router.h"

#define POLICY_TEXT_MAX (64U << 20)
#define PHASES_MAX 4096

/* A change that the router has yet to confirm. */
struct change {
	struct client *client; /* NULL once it has left */
	json_t *facts;
	STAILQ_ENTRY(change) next;
};

static STAILQ_HEAD(, change) changes = STAILQ_HEAD_INITIALIZER(changes);
static unsigned n_phases;
static char first_hash[POLICY_HASH_MAX];
static struct policy *first; /* the launch's rules and services, once they have been replaced */

void phases_begin(struct launch *l)
{
	memcpy(first_hash, l->egress_hash, sizeof(first_hash));
	l->result.egress_hash = first_hash;
	json_object_set_new(l->result.extra, "phases", json_array());
	json_object_set_new(l->result.extra, "widened", json_false());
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

/* The link, the gateway, the trust inside and the hiding of secrets were all made for `launched`.
 */
static int check_means(const struct policy *launched, const struct policy *next, struct error *err)
{
	if (!launched->network.widen &&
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
			    "started with widen = yes under [network] can be widened",
			    c.v[0].witness, c.v[0].second);
	return (int)(c.relation & RELATION_WIDER ?: c.relation);
}

/* Keeps the policy in the run's directory, and returns a copy for the router. */
static int store(const struct launch *l, const struct policy *policy, const char *name,
		 struct error *err)
{
	AUTO_FREE char *text = policy_format(policy);
	AUTO_CLOSE int copy = memory_file("agentrun-policy", text, strlen(text));

	if (copy < 0 || write_new(l->run.fd, name, 0600, text, strlen(text)) < 0) {
		int r = fail_errno(err, "cannot write %s/%s", l->run.path, name);

		(void)unlinkat(l->run.fd, name, 0);
		return r;
	}
	return take_fd(&copy);
}

static void abandon(void *pending)
{
	((struct change *)pending)->client = NULL;
}

static void adopt(const struct request *request, struct policy *next, enum relation relation,
		  const char *file)
{
	struct launch *l = request->s->launch;
	struct change *change = xmalloc(sizeof(*change));

	change->client = request->client;
	change->facts = json_pack("{ss}", "previous_hash", l->egress_hash);
	phase_swap(l->policy, next);
	policy_egress_hash(l->policy, l->egress_hash);
	json_object_update_new(change->facts,
			       json_pack("{ss ss ss}", "egress_hash", l->egress_hash, "change",
					 relation_name(relation), "file", file));
	json_array_append(json_object_get(l->result.extra, "phases"), change->facts);
	if (relation == RELATION_WIDER)
		json_object_set_new(l->result.extra, "widened", json_true());
	model_usage_see_policy(l, l->policy);
	inventory_note(l);
	n_phases++;
	STAILQ_INSERT_TAIL(&changes, change, next);
	request->client->abandon = abandon;
	request->client->pending = change;
}

int phases_set(const struct request *request, struct error *err)
{
	const struct launch *l = request->s->launch;
	const struct policy *launched = first ?: l->policy;
	AUTO_FREE char *file = xasprintf("policy.%u.ini", n_phases + 1);
	AUTO_POLICY struct policy *next = NULL;
	AUTO_CLOSE int text = -1;
	struct policy preview;
	int relation, r;

	if (n_phases == PHASES_MAX)
		return fail(err, E2BIG, "a run's policy can change %d times at most", PHASES_MAX);
	r = read_policy(request->msg->fds[0], &next, err) ?: phase_check(l->policy, next, err);
	if (r < 0)
		return r;
	preview = phase_preview(l->policy, next);
	relation = judge(l->policy, preview, launched->network.widen, err);
	r = relation < 0 ? relation : check_means(launched, next, err);
	r = r ?: attest_admit_policy(request->s->launch, &preview, err);
	if (r < 0)
		return r;
	text = store(l, &preview, file, err);
	if (text < 0)
		return text;
	adopt(request, next, (enum relation)relation, file);
	if (!first)
		first = take_ptr(next);
	outbox_send(request->s->to_router, ROUTER_POLICY, NULL, 0, &text, 1);
	return 0;
}

static struct change *take_change(void)
{
	struct change *change = STAILQ_FIRST(&changes);

	if (change)
		STAILQ_REMOVE_HEAD(&changes, next);
	return change;
}

int phases_confirmed(struct supervisor *s, struct error *err)
{
	AUTO_FREE struct change *change = take_change();
	AUTO_JSON json_t *facts = change ? change->facts : NULL;
	json_t *event;

	if (!change)
		return fail(err, EBADMSG, "the router took a policy that it was never given");
	event = json_pack("{ss}", "event", "policy");
	json_object_update(event, facts);
	if (supervisor_record(s, event) && change->client)
		control_answer(change->client, json_incref(facts));
	else if (change->client)
		change->client->abandon = NULL;
	return 0;
}

void phases_finish(void)
{
	for (struct change *change; (change = take_change()); free(change))
		json_decref(change->facts);
	policy_free(take_ptr(first));
}
