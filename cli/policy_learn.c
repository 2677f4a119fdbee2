/* `policy learn`: prints what a run lacked, as a policy to apply after its own. */
#include <inttypes.h>
#include <stdio.h>

#include "base/json.h"
#include "cli/output.h"
#include "cli/policy.h"
#include "evidence/learn.h"
#include "evidence/runs.h"

static json_t *sorted_values(json_t *object)
{
	AUTO_STRV struct strv keys = { 0 };
	json_t *list = json_array(), *value;
	const char *key;

	json_object_foreach(object, key, value)
		strv_push(&keys, key);
	strv_sort_unique(&keys);
	for (size_t i = 0; i < keys.n; i++)
		json_array_append(list, json_object_get(object, keys.v[i]));
	return list;
}

static void print_additions(const json_t *additions)
{
	const char *section = "";

	for (size_t i = 0; i < json_array_size(additions); i++) {
		const json_t *a = json_array_get(additions, i);
		const char *note = json_get_text(a, "note", NULL);
		uint64_t attempts = event_number(a, "attempts");

		if (!event_is(a, "section", section)) {
			section = json_get_text(a, "section", "");
			printf("\n[%s]\n", section);
		}
		command_print("%s = %s  ; %" PRIu64 " attempt%s%s%s", json_get_text(a, "key", ""),
			      json_get_text(a, "value", ""), attempts, attempts == 1 ? "" : "s",
			      note ? ", " : "", note ?: "");
	}
}

static void print_proposal(const char *id, const json_t *additions, const json_t *skipped,
			   uint64_t overflow)
{
	if (json_array_size(additions))
		printf("; What run %s was denied. The agent chose these: read each before you use it.\n",
		       id);
	else
		printf("; Run %s gives nothing to add.\n", id);
	print_additions(additions);
	for (size_t i = 0; i < json_array_size(skipped); i++) {
		const json_t *s = json_array_get(skipped, i);

		printf("%s", i ? "" : "\n; Denied, and not proposed:\n");
		command_print(";   %s (%s)", json_get_text(s, "target", ""),
			      json_get_text(s, "why", ""));
	}
	if (overflow)
		printf("\n; %" PRIu64 " more attempts did not fit in these lists.\n", overflow);
}

int policy_cmd_learn(struct invocation *call, struct error *err)
{
	AUTO_JSON json_t *found = json_object(), *left = json_object();
	AUTO_POLICY struct policy *policy = NULL;
	struct run run = RUN_INIT;
	int r = run_locate(&run, call->operands[0] ?: "last", err) ?:
			run_load_policy(&run, &policy, err);
	struct proposals proposals = { policy, found, left, 0 };

	r = r ?: events_each(&run, learn_event, &proposals, err);

	AUTO_JSON json_t *additions = sorted_values(found), *skipped = sorted_values(left);
	if (r == 0 && policy_settings.json)
		command_print_json_line(json_pack("{ss sO sO sI}", "run", run.id, "additions",
						  additions, "skipped", skipped, "overflow",
						  (json_int_t)proposals.overflow));
	else if (r == 0)
		print_proposal(run.id, additions, skipped, proposals.overflow);
	run_close(&run);
	return r;
}
