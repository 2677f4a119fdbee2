#include "router/audit.h"

#include <string.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/json.h"
#include "router/router.h"

/* The event, as text, to the number of times that it was seen in this window. */
static json_t *seen;
/* The same keys to the event to record at the end of the window, with its `count`. */
static json_t *folded;
static struct event *window;

static uint64_t lines_spent, refilled_ms;
static bool tripped;

static bool spend_line(void)
{
	uint64_t earned = (clock_now_ms() - refilled_ms) / DENIAL_REFILL_MS;

	refilled_ms += earned * DENIAL_REFILL_MS;
	lines_spent -= earned < lines_spent ? earned : lines_spent;
	if (lines_spent >= DENIAL_BUDGET_LINES)
		return false;
	lines_spent++;
	return true;
}

void denial_flush(void)
{
	const char *key;
	json_t *event;

	json_object_foreach(folded, key, event)
		audit_record(json_incref(event), NULL);
	json_decref(folded);
	json_decref(seen);
	folded = seen = NULL;
	router_unwatch(&window);
}

static void on_window_end(int fd, short what, void *arg)
{
	denial_flush();
}

static void open_window(void)
{
	seen = json_object();
	folded = json_object();
	window = router_timer(on_window_end, NULL);
	router_timer_set(window, DENIAL_WINDOW_MS);
}

static char *key_of(const json_t *event)
{
	char *key = json_dumps(event, JSON_COMPACT);

	if (!key)
		channel_fail("out of memory");
	return key;
}

static uint64_t count_up(json_t *object, const char *key)
{
	uint64_t count = (uint64_t)json_integer_value(json_object_get(object, key)) + 1;

	audit_set_number(object, key, count);
	return count;
}

static void fold(const char *key, json_t *event)
{
	if (!json_object_get(folded, key) && json_object_set(folded, key, event) < 0)
		channel_fail("out of memory");
	count_up(json_object_get(folded, key), "count");
}

/* Keeps only the kind and the reason, of which there are few. */
static void fold_nameless(const json_t *event)
{
	struct verdict verdict = { .reason = json_get_text(event, "reason", ""), .rule = "*" };
	AUTO_JSON json_t *bare = audit_decision(json_get_text(event, "event", ""), "*", &verdict);
	AUTO_FREE char *key = key_of(bare);

	fold(key, bare);
}

void denial_record(json_t *event)
{
	AUTO_JSON json_t *owned = event;
	AUTO_FREE char *key = key_of(owned);

	/* A tripwire ends the run, so it is never delayed or folded with other denials. */
	if (!tripped && strcmp(json_get_text(owned, "reason", ""), REASON_TRIPWIRE) == 0) {
		tripped = true;
		audit_record(json_incref(owned), NULL);
		return;
	}
	if (!window)
		open_window();

	if (json_object_get(seen, key)) {
		if (count_up(seen, key) <= DENIAL_ALIKE_MAX && spend_line())
			audit_record(json_incref(owned), NULL);
		else
			fold(key, owned);
	} else if (spend_line()) {
		count_up(seen, key);
		audit_record(json_incref(owned), NULL);
	} else {
		fold_nameless(owned);
	}
}
