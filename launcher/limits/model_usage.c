#include "launcher/limits/model_usage.h"

#include <string.h>

#include "base/json.h"
#include "base/text.h"

static void mark_unguarded(struct launch *l, const char *warning)
{
	bool marked = json_is_true(json_object_get(l->result.extra, "unguarded"));

	json_object_set_new(l->result.extra, "unguarded", json_boolean(marked || warning));
	if (warning && !marked && !l->options->quiet)
		say("warning: %s", warning);
}

void model_usage_see_policy(struct launch *l, const struct policy *policy)
{
	AUTO_FREE char *warning = model_unguarded_warning(policy);

	mark_unguarded(l, warning);
}

static json_int_t number_at(const json_t *object, const char *key)
{
	return json_integer_value(json_object_get(object, key));
}

static void add_usage(json_t *extra, json_t *usage)
{
	json_t *sums = json_object_get(extra, "usage"), *value;
	const char *key;

	if (!sums) {
		sums = json_object();
		json_object_set_new(extra, "usage", sums);
	}
	json_object_foreach(usage, key, value) {
		json_int_t sum = number_at(sums, key);

		sum += MIN(json_integer_value(value), INT64_MAX - sum);
		json_object_set_new(sums, key, json_integer(sum));
	}
}

static void see_call(struct supervisor *s, const json_t *event)
{
	json_int_t spent = number_at(event, "spent"), budget = number_at(event, "budget");
	json_t *usage = json_object_get(event, "usage");

	if (usage)
		add_usage(s->launch->result.extra, usage);
	if (spent > budget || strcmp(json_get_text(event, "reason", ""), "tokens") == 0)
		supervisor_abort(s, "tokens",
				 "the agent used %lld tokens of %lld (service.%s.tokens)", spent,
				 budget, json_get_text(event, "service", "?"));
}

void model_usage_see_event(struct supervisor *s, const json_t *event)
{
	const char *kind = json_get_text(event, "event", "");
	struct error warning;

	if (strcmp(kind, "inference") == 0)
		see_call(s, event);
	if (strcmp(kind, "unguarded") != 0)
		return;
	(void)fail(&warning, 0,
		   "the agent calls a model at %s unguarded, and its server can fetch from the web "
		   "for the agent; give that host a [service] with kind = %s (and `upstream` in "
		   "place of a `map`)",
		   json_get_text(event, "target", "?"), json_get_text(event, "kind", "?"));
	mark_unguarded(s->launch, warning.text);
}
