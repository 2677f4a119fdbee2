#include "launcher/ask/answers.h"

#include <string.h>

#include "base/alloc.h"
#include "base/json.h"
#include "base/text.h"
#include "launcher/ask/questions.h"
#include "launcher/ask/saved.h"
#include "launcher/control/phases.h"
#include "launcher/links/router_channel.h"
#include "policy/decide/rules.h"
#include "policy/keys/key.h"

static json_t *facts_of(enum answer answer, const struct strv *destinations)
{
	return json_pack("{ss so}", "answer", answer_forms[answer].name, "destinations",
			 json_from_argv(destinations->v));
}

/* These two change no rule. The router gets them after the phase, so the record has that first. */
static int answer_without_rule(struct supervisor *s, enum answer answer,
			       const struct strv *destinations, struct client *client,
			       struct error *err)
{
	const bool once = answer == ANSWER_ONCE;
	AUTO_STRV struct strv targets = { 0 }, rules = { 0 };
	AUTO_JSON json_t *facts = NULL;
	int r = questions_find(destinations, &targets, err);

	if (r < 0)
		return r;
	facts = facts_of(answer, &targets);
	for (size_t i = 0; i < targets.n; i++)
		strv_take(&rules, xasprintf("allow = %s", targets.v[i]));
	r = phases_amend(s,
			 &(struct amendment){ .once = once ? &rules : NULL,
					      .widens = once,
					      .facts = facts,
					      .client = client },
			 err);
	if (r < 0)
		return r;
	for (size_t i = 0; i < targets.n; i++) {
		AUTO_BUF struct buf order = { 0 };

		buf_add_char(&order, once ? ROUTER_ANSWER_ONCE : ROUTER_ANSWER_NO);
		buf_add_str(&order, targets.v[i]);
		router_channel_send(ROUTER_ANSWER, order.data, order.len, NULL, 0);
	}
	questions_forget(&targets);
	return 0;
}

/* A rule for one host that could let nothing through would only seem to have been obeyed. */
static int check_has_effect(const struct policy *policy, const struct rule *rule, struct error *err)
{
	const struct target target = { rule->proto, rule->host.name, rule->host.range.addr,
				       rule->ports.first ?: 443 };
	const struct verdict v = decide_connect(policy, &target, NULL);

	if (v.allow || !host_is_one(&rule->host) || strcmp(v.rule, "default") == 0)
		return 0;
	return fail(err, EPERM, "'%s' would have no effect, because of the rule '%s'", rule->text,
		    v.rule);
}

/* Each rule comes out normalised, so that no word of the user's can start another line. */
static int make_rules(const struct policy *current, const struct strv *destinations,
		      struct strv *rules, struct error *err)
{
	AUTO_POLICY struct policy *scratch = policy_new(&(struct policy_places){ 0 });
	const struct source source = { scratch, NULL, "allow", .literal = true };
	const struct rules *allow = &scratch->network.allow;
	int r = 0;

	for (size_t i = 0; r == 0 && i < destinations->n; i++)
		r = *destinations->v[i] ?
			    key_set("network.allow", destinations->v[i], &source, err) :
			    fail(err, EINVAL, "a destination is empty");
	for (size_t i = 0; r == 0 && i < allow->n; i++) {
		r = check_has_effect(current, &allow->v[i], err);
		strv_push(rules, allow->v[i].text);
	}
	return r ?: rules->n ? 0 : fail(err, EINVAL, "no destination is given");
}

struct saving {
	const struct launch_plan *plan;
	const struct strv *rules;
	json_t *reply;
};

static int save(void *arg, struct error *err)
{
	const struct saving *saving = arg;
	AUTO_FREE char *path = NULL;
	int r = saved_add(saving->plan, saving->rules, &path, err);

	if (r == 0)
		json_object_set_new(saving->reply, "saved", json_from_text(path));
	return r;
}

static int answer_with_rules(struct supervisor *s, enum answer answer,
			     const struct strv *destinations, struct client *client,
			     struct error *err)
{
	AUTO_STRV struct strv rules = { 0 }, normalised = { 0 };
	AUTO_JSON json_t *facts = NULL, *reply = json_object();
	struct saving saving = { supervisor_plan(s), &rules, reply };
	int r = make_rules(saving.plan->policy, destinations, &rules, err);

	if (r < 0)
		return r;
	for (size_t i = 0; i < rules.n; i++)
		strv_push(&normalised, text_after(rules.v[i], "allow = "));
	facts = facts_of(answer, &normalised);
	return phases_amend(s,
			    &(struct amendment){ .rules = &rules,
						 .facts = facts,
						 .client = client,
						 .reply = reply,
						 .before = answer == ANSWER_PROJECT ? save : NULL,
						 .arg = &saving },
			    err);
}

int answers_give(struct supervisor *s, enum answer answer, const struct strv *destinations,
		 struct client *client, struct error *err)
{
	if (answer == ANSWER_ONCE || answer == ANSWER_NO)
		return answer_without_rule(s, answer, destinations, client, err);
	return answer_with_rules(s, answer, destinations, client, err);
}

static int on_allow(const struct request *request, struct error *err)
{
	const json_t *list = json_object_get(request->fields, "destinations"), *item;
	AUTO_STRV struct strv destinations = { 0 };
	enum answer answer;
	size_t i;

	json_array_foreach(list, i, item)
		if (json_is_string(item))
			strv_push(&destinations, json_string_value(item));
	if (!destinations.n || destinations.n != json_array_size(list) ||
	    destinations.n > QUESTIONS_MAX)
		return fail(err, EINVAL, "destinations must be a list of 1 to %d texts",
			    QUESTIONS_MAX);
	if (!answer_by_name(json_get_text(request->fields, "answer", "run"), &answer))
		return fail(err, EINVAL, "answer must be once, run, project or no");
	return answers_give(request->s, answer, &destinations, request->client, err);
}

static const struct request_kind requests[] = { { "allow", 0, 0, 0, on_allow }, { 0 } };
const struct supervisor_part answers_part = { .requests = requests };
