#include "cli/status/live.h"

#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <termios.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/keyboard.h"
#include "base/text.h"
#include "cli/status/layout.h"
#include "protocol/ask.h"

#define REFRESH_MS 500
#define NEW_QUESTION_MS 600 /* when one question replaces another, a key was meant for the old */
#define ANSWER_TIMEOUT_MS 5000
#define EXTENSION_MS (30 * 60000)
#define LISTS 4

#define ENTER_VIEW CSI "?1049h" CSI "?25l"
#define LEAVE_VIEW CSI "?25h" CSI "?1049l"

static const int ending_signals[] = { SIGINT, SIGTERM, SIGHUP, SIGQUIT };
static volatile sig_atomic_t signalled;

struct view {
	struct overview *overview;
	struct keyboard keyboard;
	char *target; /* the question that a key answers, or NULL */
	uint64_t answerable_ms;
	char *outcome; /* of the last key, or NULL */
	bool leaving;
};

static const json_t *questions_of(const struct view *v)
{
	return json_object_get(v->overview->facts, "questions");
}

/* The index of the target, or the number of questions. */
static size_t find_target(const struct view *v)
{
	const json_t *question;
	size_t i;

	json_array_foreach(questions_of(v), i, question)
		if (v->target && event_is(question, "target", v->target))
			break;
	return i;
}

static void select_question(struct view *v, size_t i)
{
	const json_t *question = json_array_get(questions_of(v), i);

	if (v->target)
		v->answerable_ms = clock_now_ms() + NEW_QUESTION_MS;
	free(v->target);
	v->target = question ? xstrdup(answer_text(question, "target")) : NULL;
}

/* The selection stays while it can, but one that no longer waits gives way to one that does. */
static void keep_selection(struct view *v, bool had_waiting)
{
	const json_t *list = questions_of(v), *selected = json_array_get(list, find_target(v));

	if (!selected || (!had_waiting && event_number(json_array_get(list, 0), "left_ms") &&
			  !event_number(selected, "left_ms")))
		select_question(v, 0);
}

/* A name is never cut short, since its end says whose it is. */
static void add_question(const struct view *v, size_t width, struct strv *lines)
{
	const size_t at = find_target(v), n = json_array_size(questions_of(v));
	AUTO_FREE char *wait = layout_wait(json_array_get(questions_of(v), at));
	AUTO_FREE char *text = xasprintf("The agent asks for %s, which %s", v->target, wait);

	strv_push(lines, "");
	for (size_t i = 0, len = strlen(text); i < len; i += width)
		strv_take(lines, xstrndup(text + i, width));
	for (const struct answer_form *a = answer_forms; a < answer_forms + ANSWERS; a++)
		strv_take(lines, xasprintf("  %c    %s", a->key, a->choice));
	if (n > 1)
		strv_take(lines,
			  xasprintf("  Tab  go to the next (this is %zu of %zu)", at + 1, n));
}

static void lay_out(const struct view *v, struct winsize size, struct strv *lines)
{
	const struct strv *recent = &v->overview->recent;
	const size_t rows = size.ws_row - 1U;
	size_t room;

	layout_heading(v->overview, lines);
	if (v->target)
		add_question(v, size.ws_col - 1U, lines);
	room = rows - MIN(rows, lines->n);
	layout_lists(v->overview, MAX(room / LISTS, 3) - 2, lines);
	if (lines->n + 2 >= rows)
		return;
	strv_push(lines, "");
	strv_push(lines, "Latest");
	for (size_t i = recent->n - MIN(recent->n, rows - lines->n); i < recent->n; i++)
		strv_take(lines, xasprintf("  %s", recent->v[i]));
}

/* No character is wider than its bytes are many. */
static void draw_row(struct buf *out, unsigned row, const char *text, size_t width)
{
	AUTO_FREE char *safe = text_escape(text, strlen(text));
	size_t len = MIN(strlen(safe), width);

	while (len && (safe[len] & 0xc0) == 0x80)
		len--;
	buf_printf(out, CSI "%u;1H%.*s" CSI "K", row, (int)len, safe);
}

static int draw(const struct view *v, struct error *err)
{
	AUTO_FREE char *keys = xasprintf(
		"q leaves%s%s%s",
		json_object_get(v->overview->facts, "left_ms") ? ", e adds 30 minutes" : "",
		v->outcome ? ".  " : "", v->outcome ?: "");
	AUTO_STRV struct strv lines = { 0 };
	AUTO_BUF struct buf out = { 0 };
	struct winsize size = { 0 };

	if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) < 0 || size.ws_row < 2 || size.ws_col < 2)
		size = (struct winsize){ .ws_row = 24, .ws_col = 80 };
	lay_out(v, size, &lines);
	for (unsigned row = 1; row < size.ws_row; row++)
		draw_row(&out, row, row <= lines.n ? lines.v[row - 1] : "", size.ws_col - 1U);
	draw_row(&out, size.ws_row, keys, size.ws_col - 1U);
	if (write_all(STDOUT_FILENO, out.data, out.len) < 0)
		return fail_errno(err, "cannot write to the terminal");
	return 0;
}

/* Takes the request, and the text for its success. */
static void send_request(struct view *v, json_t *request, char *done)
{
	AUTO_JSON json_t *answer = NULL;
	struct error err;

	free(v->outcome);
	v->outcome = done;
	if (sandbox_ask(v->overview->sandbox, request, -1, ANSWER_TIMEOUT_MS, &answer, &err) == 0)
		return;
	free(done);
	v->outcome = xstrdup(err.text);
}

static void take_key(struct view *v, int key)
{
	enum answer answer;

	if (key == 'q' || key == KEY_ESCAPE)
		v->leaving = true;
	else if (key == 'e' && json_object_get(v->overview->facts, "left_ms"))
		send_request(v, json_pack("{ss si}", "request", "extend", "ms", EXTENSION_MS),
			     xstrdup("The deadline has moved."));
	else if (key == '\t' && v->target)
		select_question(v, (find_target(v) + 1) % json_array_size(questions_of(v)));
	else if (v->target && answer_by_key(key, &answer) && clock_now_ms() >= v->answerable_ms)
		send_request(v,
			     json_pack("{ss ss s[s]}", "request", "allow", "answer",
				       answer_forms[answer].name, "destinations", v->target),
			     xasprintf("%s: %s", v->target, answer_forms[answer].done));
}

static void await_key(struct view *v)
{
	struct pollfd input = { .fd = STDIN_FILENO, .events = POLLIN };
	char bytes[4096];
	ssize_t size;

	if (poll(&input, 1, REFRESH_MS) <= 0)
		return;
	size = read(STDIN_FILENO, bytes, sizeof(bytes));
	if (size <= 0 || (size == 1 && (*bytes == 'q' || *bytes == KEY_CONTROL('c'))))
		v->leaving = true;
	else
		take_key(v, keyboard_lone_key(&v->keyboard, bytes, (size_t)size, clock_now_ms(),
					      NULL));
}

static int watch(struct view *v, struct error *err)
{
	bool had_waiting = false;
	int r = 0;

	while (r == 0 && v->overview->live && !v->leaving && !signalled) {
		keep_selection(v, had_waiting);
		had_waiting = event_number(json_array_get(questions_of(v), 0), "left_ms");
		r = draw(v, err);
		if (r == 0)
			await_key(v);
		r = r ?: overview_update(v->overview, err);
	}
	return r;
}

static void on_signal(int number)
{
	signalled = number;
}

int live_watch(struct overview *o, struct error *err)
{
	struct view view = { .overview = o };
	struct termios saved, raw;
	int r;

	if (tcgetattr(STDIN_FILENO, &saved) < 0)
		return fail_errno(err, "cannot read the terminal's modes");
	for (size_t i = 0; i < ARRAY_LEN(ending_signals); i++)
		(void)sigaction(ending_signals[i], &(struct sigaction){ .sa_handler = on_signal },
				NULL);
	raw = saved;
	cfmakeraw(&raw);
	/* What was typed before there was a question to see is no answer to it. */
	if (tcsetattr(STDIN_FILENO, TCSAFLUSH, &raw) < 0)
		return fail_errno(err, "cannot put the terminal in raw mode");
	(void)!write_all(STDOUT_FILENO, ENTER_VIEW, strlen(ENTER_VIEW));
	r = watch(&view, err);
	(void)!write_all(STDOUT_FILENO, LEAVE_VIEW, strlen(LEAVE_VIEW));
	(void)tcsetattr(STDIN_FILENO, TCSANOW, &saved);
	free(view.target);
	free(view.outcome);
	return r ?: signalled ? 128 + signalled : 0;
}
