#include "router/ask.h"

#include <string.h>

#include "base/alloc.h"
#include "router/audit.h"
#include "router/relay/flow.h"
#include "router/upstream/dial.h"

#define SAID_NO "the user said no"

struct question {
	struct target target; /* the name is a stand-in's, and lasts */
	char text[AUDIT_TARGET_MAX];
	struct capture_packet *syns;
	size_t n_syns;
	struct event *timer;
	bool waiting;
	TAILQ_ENTRY(question) link;
};

static TAILQ_HEAD(, question) questions = TAILQ_HEAD_INITIALIZER(questions);
static size_t n_questions, n_syns;

/* By target: false after a no, and true after a "once" that no connection has used yet. */
static json_t *answers;

void ask_judge_lookup(const struct dns_query *query, struct verdict *verdict)
{
	static json_t *names;

	if (verdict->allow || (query->type != DNS_TYPE_A && query->type != DNS_TYPE_AAAA) ||
	    !decide_may_ask_about(router.policy, query->name))
		return;
	names = names ?: json_object();
	if (json_object_size(names) < ASK_NAMES_MAX)
		json_object_set_new(names, query->name, json_true());
	if (json_object_get(names, query->name))
		*verdict =
			(struct verdict){ .allow = true, .reason = REASON_ASK, .rule = RULE_ASK };
}

static struct verdict decide(const struct target *target)
{
	return decide_granted(router.policy, target,
			      target->name ? NULL : host_addresses_near(&target->addr));
}

static bool is_open(const struct verdict *verdict)
{
	return strcmp(verdict->reason, REASON_ASK) == 0;
}

/* Starts the connection, or refuses it; `why` is more than the verdict's reason says, or NULL. */
static void carry_out(const struct capture_packet *syn, const struct target *target,
		      struct verdict verdict, const char *why)
{
	char text[AUDIT_TARGET_MAX];
	json_t *event;

	if (verdict.allow && (flow_repeated(syn) || flow_start(syn, target, &verdict)))
		return;
	if (verdict.allow)
		verdict = router_refusal(REASON_OVERLOAD);
	event = audit_decision("connect", audit_target(target, text), &verdict);
	audit_set_text(event, "error", why);
	denial_record(event);
	(void)!capture_refuse(flow_injector(syn), syn);
}

static struct verdict not_allowed(void)
{
	return (struct verdict){ .reason = REASON_NOT_ALLOWED, .rule = RULE_ASK };
}

static void settle(struct question *q, struct verdict verdict, const char *why)
{
	for (size_t i = 0; i < q->n_syns; i++)
		carry_out(&q->syns[i], &q->target, verdict, why);
	TAILQ_REMOVE(&questions, q, link);
	n_questions--;
	n_syns -= q->n_syns;
	router_note_waiting(&q->waiting, false);
	router_unwatch(&q->timer);
	free(q->syns);
	free(q);
}

static void on_timeout(int fd, short what, void *arg)
{
	settle(arg, not_allowed(), "nobody answered in time");
}

static struct question *find(const char *text)
{
	struct question *q;

	TAILQ_FOREACH(q, &questions, link)
		if (strcmp(q->text, text) == 0)
			break;
	return q;
}

static struct question *pose(const struct target *target)
{
	const uint64_t timeout_ms = router.policy->network.ask_timeout_ms;
	struct question *q = xmalloc(sizeof(*q));
	json_t *event = audit_event("ask");

	*q = (struct question){ .target = *target, .timer = router_timer(on_timeout, q) };
	router_timer_set(q->timer, timeout_ms);
	router_note_waiting(&q->waiting, true);
	TAILQ_INSERT_TAIL(&questions, q, link);
	n_questions++;
	audit_set_text(event, "target", audit_target(target, q->text));
	audit_set_number(event, "timeout_ms", timeout_ms);
	audit_record(event, NULL);
	return q;
}

/* The sandbox's kernel repeats a SYN that gets no answer. False if there is no room. */
static bool hold(const struct capture_packet *syn, const struct target *target, const char *text)
{
	struct question *q = find(text);

	for (size_t i = 0; q && i < q->n_syns; i++)
		if (q->syns[i].src_port == syn->src_port) {
			q->syns[i] = *syn;
			return true;
		}
	if (n_syns == ASK_SYNS_MAX || (!q && n_questions == ROUTER_QUESTIONS_MAX))
		return false;
	q = q ?: pose(target);
	ARRAY_PUSH(q->syns, q->n_syns, *syn);
	n_syns++;
	return true;
}

bool ask_take(const struct capture_packet *syn, const struct target *target)
{
	char text[AUDIT_TARGET_MAX];
	struct verdict granted;
	const json_t *answer;

	if (!router.policy->network.ask)
		return false;
	granted = decide(target);
	if (!is_open(&granted))
		return false;
	answer = json_object_get(answers, audit_target(target, text));
	if (record_mode.mode == RECORDING_REPLAY) { /* the recording shows what was allowed */
		carry_out(syn, target, record_mode.holds(target) ? granted : not_allowed(), NULL);
	} else if (json_is_true(answer)) {
		json_object_del(answers, text);
		carry_out(syn, target, granted, NULL);
	} else if (answer) {
		carry_out(syn, target, not_allowed(), SAID_NO);
	} else if (!hold(syn, target, text)) {
		carry_out(syn, target, not_allowed(), "too much is waiting for an answer");
	}
	return true;
}

int ask_take_answer(struct msg *msg, struct error *err)
{
	AUTO_FREE char *text = NULL;
	struct question *q;
	bool once;

	if (msg->len < 2)
		return fail(err, EBADMSG, "the supervisor sent part of an answer");
	once = msg->data[0] == ROUTER_ANSWER_ONCE;
	text = xasprintf("%.*s", (int)msg->len - 1, (const char *)msg->data + 1);
	q = find(text);
	answers = answers ?: json_object();
	if (!q || !once)
		json_object_set_new(answers, text, json_boolean(once));
	if (q)
		settle(q, once ? decide(&q->target) : not_allowed(), once ? NULL : SAID_NO);
	return 0;
}

void ask_rejudge(void)
{
	for (struct question *q = TAILQ_FIRST(&questions), *next; q; q = next) {
		const struct verdict verdict = decide(&q->target);

		next = TAILQ_NEXT(q, link);
		if (!is_open(&verdict))
			settle(q, verdict, NULL);
	}
}

void ask_stop(void)
{
	for (struct question *q = TAILQ_FIRST(&questions), *next; q; q = next) {
		next = TAILQ_NEXT(q, link);
		settle(q, not_allowed(), FLOW_RUN_ENDED);
	}
}
