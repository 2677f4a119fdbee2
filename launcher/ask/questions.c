#include "launcher/ask/questions.h"

#include <string.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/json.h"
#include "base/text.h"
#include "evidence/event.h"
#include "launcher/control/control.h"
#include "launcher/limits/limits.h"
#include "launcher/streams/console.h"
#include "launcher/streams/notices.h"

#define RETELL_MS 10000
#define GATHER_MS 100 /* questions that come together are told together */

struct question {
	char *text;
	struct target target; /* owns its name */
	uint64_t until_ms;
	bool told;
};

static struct question *questions; /* oldest first */
static size_t n_questions;
static struct event *timer;
static uint64_t told_until_ms; /* until then, further questions are no news */

static uint64_t left_ms(const struct question *q)
{
	return q->until_ms - MIN(q->until_ms, clock_now_ms());
}

json_t *questions_list(void)
{
	AUTO_JSON json_t *missed = json_array();
	json_t *list = json_array();

	for (size_t i = 0; i < n_questions; i++) {
		const uint64_t left = left_ms(&questions[i]);

		json_array_insert_new(left ? list : missed, left ? json_array_size(list) : 0,
				      json_pack("{ss sI}", "target", questions[i].text, "left_ms",
						(json_int_t)left));
	}
	json_array_extend(list, missed);
	return list;
}

static void drop(size_t i)
{
	free(questions[i].text);
	free((char *)questions[i].target.name);
	memmove(&questions[i], &questions[i + 1], (--n_questions - i) * sizeof(*questions));
}

static void announce(struct supervisor *s, const struct question *first, size_t waiting, bool news)
{
	const struct launch_plan *plan = supervisor_plan(s);
	AUTO_FREE char *more = waiting > 1 ? xasprintf(" and %zu more", waiting - 1) : xstrdup("");
	AUTO_FREE char *line =
		xasprintf("press " CONSOLE_KEY_NAME " to allow or refuse %s%s", first->text, more);
	AUTO_FREE char *word = text_shell_quote(first->text);

	notice_keep(line, news);
	if (news && !console_is_attached() && !plan->options->detached)
		say("the agent asks for %s%s; answer with agentrun allow %s %s, or in agentrun "
		    "status %s",
		    first->text, more, plan->run.id, word, plan->run.id);
}

/* However many questions come, the user is told once, and not again soon unless they answer. */
static void on_timer(int fd, short what, void *arg)
{
	const struct question *first = NULL;
	const uint64_t now = clock_now_ms();
	size_t waiting = 0;
	bool news = false;

	for (size_t i = 0; i < n_questions; i++) {
		if (!left_ms(&questions[i]))
			continue;
		first = first ?: &questions[i];
		waiting++;
		news |= !questions[i].told && now >= told_until_ms;
	}
	if (!first) {
		notice_keep(NULL, false);
		return;
	}
	for (size_t i = 0; news && i < n_questions; i++)
		questions[i].told = true;
	if (news)
		told_until_ms = now + RETELL_MS;
	announce(arg, first, waiting, news);
	supervisor_arm(timer, MAX(MIN(left_ms(first), RETELL_MS / 2), GATHER_MS));
}

static void tell_soon(void)
{
	static uint64_t due_ms;

	if (!timer || clock_now_ms() < due_ms)
		return;
	due_ms = clock_now_ms() + GATHER_MS - 1;
	supervisor_arm(timer, GATHER_MS);
}

static bool is_open(struct supervisor *s, const struct target *target)
{
	return strcmp(decide_granted(supervisor_plan(s)->policy, target, NULL).reason,
		      REASON_ASK) == 0;
}

static void on_event(struct supervisor *s, const json_t *event)
{
	struct question q = { 0 };
	struct event_target asked;
	const char *text;

	if (!event_is(event, "event", "ask") || !event_target(event, &asked) ||
	    !is_open(s, &asked.target))
		return;
	text = json_get_text(event, "target", "");
	for (size_t i = n_questions; i--;)
		if (strcmp(questions[i].text, text) == 0)
			drop(i);
	if (n_questions == QUESTIONS_MAX)
		drop(0);
	q.text = xstrdup(text);
	q.target = asked.target;
	q.target.name = asked.target.name ? xstrdup(asked.target.name) : NULL;
	q.until_ms = clock_now_ms() + supervisor_plan(s)->policy->network.ask_timeout_ms;
	ARRAY_PUSH(questions, n_questions, q);
	timer = timer ?: supervisor_watch(s, -1, 0, on_timer, s);
	tell_soon();
}

static void settle(size_t i)
{
	told_until_ms = 0;
	drop(i);
	tell_soon();
}

static bool is_meant(const struct question *q, const char *destination)
{
	const char *rest = text_after_nocase(q->text, destination);

	return rest && (!*rest || rest == strrchr(q->text, ':'));
}

int questions_find(const struct strv *destinations, struct strv *targets, struct error *err)
{
	for (size_t d = 0; d < destinations->n; d++) {
		const size_t before = targets->n;

		for (size_t i = 0; i < n_questions; i++)
			if (is_meant(&questions[i], destinations->v[d]))
				strv_push(targets, questions[i].text);
		if (targets->n == before)
			return fail(err, ENOENT,
				    "the agent is not asking for \"%.280s\"; agentrun status lists "
				    "what it asks for",
				    destinations->v[d]);
	}
	strv_drop_repeats(targets);
	return 0;
}

void questions_forget(const struct strv *targets)
{
	for (size_t i = n_questions; i--;)
		if (strv_contains(targets, questions[i].text))
			settle(i);
}

static int on_pending(const struct request *request, struct error *err)
{
	json_t *answer = json_pack("{so sI}", "questions", questions_list(), "elapsed_ms",
				   (json_int_t)limits_elapsed_ms(request->s));
	const uint64_t left = limits_left_ms(request->s);

	if (left != LIMIT_NONE)
		json_object_set_new(answer, "left_ms", json_integer((json_int_t)left));
	control_answer(request->client, answer);
	return 0;
}

static void on_notice(struct supervisor *s, enum notice notice)
{
	for (size_t i = n_questions; i--;)
		if (notice == NOTICE_EXITED ||
		    (notice == NOTICE_POLICY_CHANGED && !is_open(s, &questions[i].target)))
			settle(i);
}

static void stop(struct supervisor *s)
{
	while (n_questions)
		drop(0);
	free(take_ptr(questions));
	supervisor_unwatch(&timer);
	told_until_ms = 0;
}

static const struct request_kind requests[] = {
	{ "pending", WHEN_ENDING, 0, 0, on_pending },
	{ 0 },
};

const struct supervisor_part questions_part = {
	.notice = on_notice, .event = on_event, .requests = requests, .stop = stop
};
