/*
 * The prompt that CONSOLE_KEY opens under network.ask. It shows one question at a time, and a key
 * answers the very one that is shown, whatever the agent has asked since.
 */
#include <inttypes.h>
#include <string.h>

#include "base/alloc.h"
#include "base/json.h"
#include "base/text.h"
#include "launcher/ask/answers.h"
#include "launcher/ask/offer.h"
#include "launcher/ask/questions.h"
#include "launcher/limits/limits.h"
#include "launcher/streams/console.h"
#include "launcher/streams/notices.h"

/* No question is shown until the keyboard has been still for this long: at first, and after a key.
 */
#define SETTLE_MS (2 * KEYBOARD_GAP_MS)
#define NEXT_QUESTION_MS 600
#define EXTENSION_MINUTES 30
#define OTHERS_SHOWN 5

static struct {
	struct event *keys, *settled;
	bool open;
	char *target;  /* that is shown, or NULL */
	char *outcome; /* of the last key, or NULL */
	size_t skipped;
} prompt;

static void add_heading(struct supervisor *s, struct buf *text)
{
	buf_printf(text, "agentrun: run %s\n\n", supervisor_plan(s)->run.id);
	if (prompt.outcome)
		buf_printf(text, "%s\n\n", prompt.outcome);
}

static void add_question(const json_t *list, struct buf *text)
{
	const size_t n = json_array_size(list), at = prompt.skipped % n;
	const json_t *question = json_array_get(list, at);

	prompt.target = xstrdup(json_get_text(question, "target", ""));
	buf_printf(text, "The agent %s to connect to\n    %s\n\n",
		   json_integer_value(json_object_get(question, "left_ms")) ? "asks" :
									      "asked earlier",
		   prompt.target);
	for (const struct answer_form *a = answer_forms; a < answer_forms + ANSWERS; a++)
		buf_printf(text, "  %c    %s\n", a->key, a->choice);
	if (n == 1)
		return;
	buf_printf(text, "  Tab  go to the next of %zu:", n);
	for (size_t i = 1; i < n && i <= OTHERS_SHOWN; i++)
		buf_printf(text, " %.60s",
			   json_get_text(json_array_get(list, (at + i) % n), "target", ""));
	buf_printf(text, "%s\n  x    refuse them all\n", n > OTHERS_SHOWN + 1 ? " ..." : "");
}

static void show_question(struct supervisor *s)
{
	AUTO_JSON json_t *list = questions_list();
	const uint64_t left_ms = limits_left_ms(s);
	AUTO_BUF struct buf text = { 0 };
	bool offered;

	add_heading(s, &text);
	offered = !json_integer_value(json_object_get(json_array_get(list, 0), "left_ms")) &&
		  offer_add(s, &text);
	if (!offered && json_array_size(list))
		add_question(list, &text);
	else if (!offered)
		buf_add_str(&text, "The agent is not asking for anything.\n\n");
	if (left_ms != LIMIT_NONE)
		buf_printf(&text, "  e    add %d minutes to the %" PRIu64 " that are left\n",
			   EXTENSION_MINUTES, left_ms / 60000);
	buf_add_str(&text,
		    "  Esc  go back (" CONSOLE_KEY_NAME " also sends that key to the agent)\n");
	console_show(text.data, true);
}

static void on_settled(int fd, short what, void *arg)
{
	const uint64_t quiet_ms = console_quiet_ms();

	if (quiet_ms < SETTLE_MS)
		supervisor_arm(prompt.settled, SETTLE_MS - quiet_ms);
	else
		show_question(arg);
}

static void show_after(struct supervisor *s, uint64_t ms)
{
	AUTO_BUF struct buf text = { 0 };

	free(take_ptr(prompt.target));
	offer_withdraw();
	add_heading(s, &text);
	console_show(text.data, false);
	supervisor_arm(prompt.settled, ms);
}

static void close_prompt(bool pass_key)
{
	event_del(prompt.settled);
	free(take_ptr(prompt.target));
	free(take_ptr(prompt.outcome));
	offer_withdraw();
	prompt.open = false;
	prompt.skipped = 0;
	console_close(pass_key);
	notice_mend_display();
}

/* Goes on to the next question, if one waits or there is a failure to show. */
static void go_on(struct supervisor *s, int r, const char *outcome)
{
	AUTO_JSON json_t *list = questions_list();

	free(prompt.outcome);
	prompt.outcome = text_escape(outcome, strlen(outcome));
	if (r < 0 || json_integer_value(json_object_get(json_array_get(list, 0), "left_ms")))
		show_after(s, NEXT_QUESTION_MS);
	else
		close_prompt(false);
}

static void give(struct supervisor *s, enum answer answer, bool to_all)
{
	AUTO_JSON json_t *list = to_all ? questions_list() : NULL;
	AUTO_FREE char *done = xasprintf("%s: %s", to_all ? "all of them" : prompt.target,
					 answer_forms[answer].done);
	AUTO_STRV struct strv targets = { 0 };
	struct error err;
	int r;

	strv_push(&targets, prompt.target);
	for (size_t i = 0; i < json_array_size(list); i++)
		strv_push(&targets, json_get_text(json_array_get(list, i), "target", ""));
	r = answers_give(s, answer, &targets, NULL, &err);
	go_on(s, r, r < 0 ? err.text : done);
}

static void take_key(struct supervisor *s, int key)
{
	enum answer answer;
	struct error err;

	if (key == KEY_ESCAPE || key == CONSOLE_KEY || key == KEY_CONTROL('c') || key == 'q') {
		close_prompt(key == CONSOLE_KEY);
	} else if (prompt.target && answer_by_key(key, &answer)) {
		give(s, answer, false);
	} else if (prompt.target && key == 'x') {
		give(s, ANSWER_NO, true);
	} else if (offer_takes_key(key)) {
		int r = offer_answer(s, key, &err);

		go_on(s, r, err.text);
	} else if (key == 'e' && limits_left_ms(s) != LIMIT_NONE) {
		int r = limits_extend(s, EXTENSION_MINUTES * 60000, &err);

		go_on(s, r, r < 0 ? err.text : "The deadline has moved.");
	} else {
		prompt.skipped += key == '\t';
		show_after(s, SETTLE_MS);
	}
}

static void on_keys(int fd, short what, void *arg)
{
	struct supervisor *s = arg;
	const int key = console_take_key();

	if (!console_is_open())
		return;
	if (supervisor_phase(s) != PHASE_RUNNING)
		close_prompt(false);
	else if (key)
		take_key(s, key);
	else if (!prompt.open)
		show_after(s, SETTLE_MS);
	prompt.open = console_is_open();
}

static void listen_for_key(struct supervisor *s)
{
	const int fd = console_listen();

	if (fd < 0) {
		supervisor_fail(s, "cannot make an eventfd for the prompt");
		return;
	}
	prompt.keys = supervisor_watch(s, fd, EV_READ | EV_PERSIST, on_keys, s);
	prompt.settled = supervisor_watch(s, -1, 0, on_settled, s);
}

static void on_notice(struct supervisor *s, enum notice notice)
{
	const struct launch_plan *plan = supervisor_plan(s);

	if (notice == NOTICE_TERMINAL && plan->policy->network.ask) {
		if (!plan->options->quiet)
			say("you will be asked about other hosts; " CONSOLE_KEY_NAME
			    " opens agentrun's prompt");
		listen_for_key(s);
	}
	if (notice == NOTICE_EXITED && prompt.keys)
		close_prompt(false);
}

static void stop(struct supervisor *s)
{
	if (prompt.keys)
		close_prompt(false);
	supervisor_unwatch(&prompt.keys);
	supervisor_unwatch(&prompt.settled);
}

const struct supervisor_part prompt_part = { .notice = on_notice, .stop = stop };
