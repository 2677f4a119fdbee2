#include "launcher/limits/model_usage.h"

#include <string.h>

#include "base/json.h"
#include "launcher/streams/notices.h"
#include "policy/decide/model_hosts.h"

static void mark_unguarded(const struct launch_plan *plan, struct result *result,
			   const char *warning)
{
	if (warning && !result->unguarded && !plan->options->quiet)
		notice_tell("warning: %s", warning);
	result->unguarded |= warning != NULL;
}

void model_usage_check_policy(const struct launch_plan *plan, struct result *result)
{
	AUTO_FREE char *warning = model_unguarded_warning(plan->policy);

	mark_unguarded(plan, result, warning);
}

static json_int_t number_at(const json_t *object, const char *key)
{
	return json_integer_value(json_object_get(object, key));
}

static void add_usage(struct result *result, json_t *usage)
{
	json_t *sums = result->usage = result->usage ?: json_object(), *value;
	const char *key;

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
		add_usage(supervisor_result(s), usage);
	if (spent > budget || strcmp(json_get_text(event, "reason", ""), "tokens") == 0)
		supervisor_abort(s, "tokens",
				 "the agent used %lld tokens of %lld (service.%s.tokens)", spent,
				 budget, json_get_text(event, "service", "?"));
}

static void on_event(struct supervisor *s, const json_t *event)
{
	const char *kind = json_get_text(event, "event", "");
	struct error warning;

	if (strcmp(kind, "inference") == 0)
		see_call(s, event);
	if (strcmp(kind, "unguarded") != 0)
		return;
	if (json_object_get(event, "tool"))
		(void)fail(
			&warning, 0,
			"a tool named %s went to %s, which searches the web for it if it is LiteLLM; "
			"if it is, make it the service's `upstream`, and if not, add "
			"--set service.%s.admit=tool_name:%s",
			json_get_text(event, "tool", "?"), json_get_text(event, "target", "?"),
			json_get_text(event, "service", "?"), json_get_text(event, "tool", "?"));
	else
		(void)fail(
			&warning, 0,
			"the agent calls a model at %s unguarded, and its server can fetch from the web "
			"for the agent; give that host a [service] with kind = %s (and `upstream` in "
			"place of a `map`)",
			json_get_text(event, "target", "?"), json_get_text(event, "kind", "?"));
	mark_unguarded(supervisor_plan(s), supervisor_result(s), warning.text);
}

static void on_notice(struct supervisor *s, enum notice notice)
{
	if (notice == NOTICE_POLICY_CHANGED)
		model_usage_check_policy(supervisor_plan(s), supervisor_result(s));
}

const struct supervisor_part model_usage_part = { .notice = on_notice, .event = on_event };
