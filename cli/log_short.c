#include "cli/log_short.h"

#include "cli/output.h"
#include "cli/status/overview.h"
#include "cli/status/words.h"

#define SEEN_MAX 10000

static struct totals totals;
static json_t *seen;

/* What a person did, or what changed the run, is never a mere repeat. */
static bool is_repeat(const json_t *event, const char *words)
{
	AUTO_JSON json_t *key = json_from_text(words);

	if (!json_object_get(event, "target"))
		return false;
	if (json_object_get(seen, json_string_value(key)))
		return true;
	if (!seen || json_object_size(seen) == SEEN_MAX) {
		json_decref(seen);
		seen = json_object();
	}
	json_object_set_new(seen, json_string_value(key), json_true());
	return false;
}

void short_print(json_t *event)
{
	AUTO_FREE char *words = words_event(event);
	char time[WORDS_MAX];

	totals_add(event, &totals);
	if (words && !is_repeat(event, words))
		command_print("%s  %s", words_time(event, time), words);
	if (event_is(event, "event", "policy")) /* the same attempt may now end otherwise */
		json_object_clear(seen);
}

void short_sum_up(void)
{
	AUTO_FREE char *text = totals_format(&totals);

	command_print("%s", text);
	activity_free(&totals.activity);
	json_decref(take_ptr(seen));
}
