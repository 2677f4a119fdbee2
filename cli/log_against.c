#include "cli/log_against.h"

#include <inttypes.h>

#include "base/alloc.h"
#include "base/json.h"
#include "base/text.h"
#include "cli/output.h"
#include "cli/policy.h"
#include "evidence/event.h"

struct against {
	const char *name;
	struct policy *then, *now;
	struct rejudge judge;
	uint64_t counts[REJUDGED_UNKNOWN + 1];
};

int against_open(struct against **out, const struct run *run, const char *policy, struct error *err)
{
	struct against *a = xcalloc(1, sizeof(*a));
	int r = policy_read(policy, &a->now, err) ?: run_load_policy(run, &a->then, err);

	if (r < 0) {
		against_close(a);
		return r;
	}
	a->name = policy;
	a->judge = (struct rejudge){ a->then, a->now, json_object() };
	*out = a;
	return 0;
}

void against_print(struct against *against, json_t *event, bool json)
{
	struct verdict why;
	enum rejudged answer = rejudge_event(&against->judge, event, &why);

	against->counts[answer]++;
	if (answer != REJUDGED_REFUSED && answer != REJUDGED_UNKNOWN)
		return;

	AUTO_JSON json_t *changed = json_copy(event);
	json_object_del(changed, "prev");
	json_object_set_new(changed, "decision",
			    json_string(answer == REJUDGED_REFUSED ? "deny" : "unknown"));
	json_object_set_new(changed, "rule", json_from_text(why.rule));
	json_object_set_new(changed, "reason", json_from_text(why.reason));
	if (json)
		command_print_json_line(json_incref(changed));
	else
		render_event(changed, stdout);
}

void against_sum_up(const struct against *against)
{
	const uint64_t *n = against->counts;

	say("%s would have refused %" PRIu64 " of the %" PRIu64 " events that were allowed",
	    against->name, n[REJUDGED_REFUSED],
	    n[REJUDGED_ALLOWED] + n[REJUDGED_REFUSED] + n[REJUDGED_UNKNOWN]);
	if (n[REJUDGED_UNKNOWN])
		say("for %" PRIu64 " more, the record lacks what it would look at",
		    n[REJUDGED_UNKNOWN]);
}

void against_close(struct against *against)
{
	if (!against)
		return;
	policy_free(against->then);
	policy_free(against->now);
	json_decref(against->judge.spent);
	free(against);
}
