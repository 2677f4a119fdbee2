#include "cli/exec_notices.h"

#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/json.h"
#include "base/text.h"
#include "launcher/streams/console.h"
#include "launcher/streams/terminal.h"
#include "policy/parse/quantity.h"

#define CHECK_MS 500
#define PASSING_MS 10000
#define RETELL_MS 10000 /* however many questions come */
#define MINUTE_MS 60000
#define FIRST_WARNING_MS (5 * MINUTE_MS)

static struct {
	struct agentrun_sandbox *sandbox;
	bool on_console, narrowed;
	uint64_t due_ms, told_ms, shown_until_ms;
	uint64_t left_ms, warn_at_ms;
	char asked[320]; /* the question that was last told, while it waits */
} notices;

void exec_notices_begin(struct agentrun_sandbox *sandbox, bool on_console)
{
	notices.sandbox = sandbox;
	notices.on_console = on_console;
	notices.due_ms = clock_now_ms() + CHECK_MS;
}

static void tell(char *text, uint64_t until_ms)
{
	AUTO_FREE char *safe = text_escape(text, strlen(text));
	AUTO_FREE char *line = xasprintf("agentrun: %s", safe);

	if (notices.on_console)
		console_set_notice(line, true);
	else
		say("%s", text);
	notices.shown_until_ms = until_ms;
	free(text);
}

/* Those that wait come first. */
static void tell_question(const json_t *question, uint64_t now_ms)
{
	const char *target = json_get_text(question, "target", "");
	AUTO_FREE char *word = text_shell_quote(target);

	if (!json_integer_value(json_object_get(question, "left_ms"))) {
		if (*notices.asked && notices.shown_until_ms == UINT64_MAX)
			notices.shown_until_ms = now_ms;
		*notices.asked = '\0';
	} else if (strcmp(target, notices.asked) != 0 &&
		   (!*notices.asked || now_ms >= notices.told_ms + RETELL_MS)) {
		(void)snprintf(notices.asked, sizeof(notices.asked), "%s", target);
		notices.told_ms = now_ms;
		tell(xasprintf("a connection waits for: agentrun allow %s %s",
			       agentrun_id(notices.sandbox), word),
		     UINT64_MAX);
	}
}

/* As in an interactive run: five minutes before, or with a quarter left, and then one minute. */
static void tell_deadline(uint64_t left_ms, uint64_t now_ms)
{
	AUTO_FREE char *left = quantity_format_duration(MAX((left_ms + 500) / 1000, 1) * 1000);

	if (left_ms > notices.left_ms)
		notices.warn_at_ms = left_ms <= MINUTE_MS ?
					     left_ms :
					     MIN(FIRST_WARNING_MS, MAX(left_ms / 4, MINUTE_MS));
	notices.left_ms = left_ms;
	if (!left_ms || left_ms > notices.warn_at_ms)
		return;
	notices.warn_at_ms = left_ms > 2 * MINUTE_MS ? MINUTE_MS : 0;
	tell(xasprintf("the run ends in %s; to add time: agentrun extend %s 30m", left,
		       agentrun_id(notices.sandbox)),
	     now_ms + PASSING_MS);
}

/* A full-screen program draws again for a new size, and so mends what a notice has covered. */
static void withdraw(uint64_t now_ms)
{
	if (notices.narrowed)
		terminal_resize();
	notices.narrowed = false;
	if (!notices.on_console || !notices.shown_until_ms || now_ms < notices.shown_until_ms)
		return;
	notices.shown_until_ms = 0;
	console_set_notice(NULL, false);
	if ((notices.narrowed = console_take_damage()))
		terminal_narrow();
}

int exec_notices_check(void)
{
	const uint64_t now_ms = notices.sandbox ? clock_now_ms() : 0;
	AUTO_JSON json_t *pending = NULL;
	struct error ignored;

	if (!notices.sandbox)
		return -1;
	if (now_ms < notices.due_ms)
		return (int)(notices.due_ms - now_ms);
	if (sandbox_ask(notices.sandbox, json_pack("{ss}", "request", "pending"), -1, CHECK_MS,
			&pending, &ignored) == 0) {
		tell_question(json_array_get(json_object_get(pending, "questions"), 0), now_ms);
		if (notices.told_ms != now_ms) /* it would take that one's place unseen */
			tell_deadline(
				(uint64_t)json_integer_value(json_object_get(pending, "left_ms")),
				now_ms);
	}
	withdraw(now_ms);
	notices.due_ms = clock_now_ms() + CHECK_MS;
	return CHECK_MS;
}
