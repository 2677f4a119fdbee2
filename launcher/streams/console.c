#include "launcher/streams/console.h"

#include <pthread.h>
#include <string.h>
#include <sys/eventfd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "launcher/streams/screen.h"
#include "launcher/streams/terminal.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static struct console {
	void (*wake)(void *arg);
	void *arg;

	/* What is wanted. */
	char *notice, *prompt;
	bool news, open, takes_key, pass_key;

	/* What the terminal has. */
	struct screen screen;
	bool notice_printed, entered, prompt_drawn, damaged;
	uint64_t cleared_ms; /* when the terminal took the start of the prompt; 0 until it has */

	struct keyboard keyboard;
	bool listening;
	int events; /* an eventfd, if listening */
	int key;
	struct buf opening_key; /* as the terminal spelled it */
} console;

static void unlock(pthread_mutex_t **held)
{
	pthread_mutex_unlock(*held);
}

static pthread_mutex_t *take_lock(void)
{
	pthread_mutex_lock(&lock);
	return &lock;
}

/* Holds the lock until the block ends. */
#define AUTO_UNLOCK __attribute__((cleanup(unlock), unused))

static void wake(void)
{
	if (console.wake)
		console.wake(console.arg);
}

static void set_text(char **slot, const char *text)
{
	free(*slot);
	*slot = text ? xstrdup(text) : NULL;
}

void console_attach(void (*wake_pumps)(void *arg), void *arg)
{
	AUTO_UNLOCK pthread_mutex_t *held = take_lock();

	console.wake = wake_pumps;
	console.arg = arg;
	if (wake_pumps)
		return;
	if (console.listening)
		close(console.events);
	free(console.notice);
	free(console.prompt);
	buf_free(&console.opening_key);
	console = (struct console){ 0 };
}

static void take_prompt_input(const char *bytes, size_t size, struct buf *out)
{
	const int key = keyboard_lone_key(&console.keyboard, bytes, size, clock_now_ms(), out);
	const bool may_answer = console.takes_key && console.prompt_drawn;

	/* These two grant nothing, so they need not wait for the prompt to be seen. */
	if (!key || console.key || (!may_answer && key != CONSOLE_KEY && key != KEY_ESCAPE))
		return;
	console.key = key;
	console.takes_key = false;
	(void)eventfd_write(console.events, 1);
}

void console_filter_keys(const char *bytes, size_t size, struct buf *out)
{
	size_t start = size, end = size;
	AUTO_UNLOCK pthread_mutex_t *held = take_lock();

	if (console.pass_key)
		buf_add(out, console.opening_key.data, console.opening_key.len);
	console.pass_key = false;
	if (size == 0)
		return;
	if (console.open) {
		take_prompt_input(bytes, size, out);
		return;
	}
	console.open =
		console.listening && keyboard_find(&console.keyboard, bytes, size, clock_now_ms(),
						   CONSOLE_KEY, &start, &end);
	buf_add(out, bytes, start);
	if (!console.open)
		return;
	buf_truncate(&console.opening_key, 0);
	buf_add(&console.opening_key, bytes + start, end - start);
	take_prompt_input(bytes + end, size - end, out);
	(void)eventfd_write(console.events, 1);
	wake();
}

static void draw_prompt(struct buf *out)
{
	if (!console.entered)
		screen_enter_prompt(&console.screen, out);
	console.entered = true;
	console.damaged |= console.screen.alternate;
	if (console.prompt && !console.prompt_drawn)
		screen_draw_prompt(terminal_size(), console.prompt, out);
	console.prompt_drawn = console.prompt != NULL;
}

/* Among plain lines of output, a notice is one more line. Anywhere else it is a banner. */
static void draw_notice(struct buf *out)
{
	struct screen *screen = &console.screen;

	if (!console.notice || console.notice_printed || !screen_at_rest(screen))
		return;
	if (console.news)
		buf_add_char(out, '\a');
	if (!terminal_in_foreground() || (!screen->alternate && terminal_agent_reads_lines())) {
		if (console.news)
			screen_print_line(screen, console.notice, out);
		console.notice_printed = console.news;
	} else if (!screen->cursor_saved) {
		screen_draw_banner(screen, terminal_size(), console.notice, out);
		console.damaged = true;
	}
	console.news = false;
}

void console_filter_output(const char *bytes, size_t size, struct buf *out)
{
	AUTO_UNLOCK pthread_mutex_t *held = take_lock();

	screen_erase_banner(&console.screen, out);
	if (console.entered && (!console.open || !bytes || size)) {
		screen_leave_prompt(&console.screen, out);
		console.entered = console.prompt_drawn = false;
		console.cleared_ms = 0;
	}
	if (!bytes)
		return;
	screen_follow(&console.screen, bytes, size);
	buf_add(out, bytes, size);
	if (console.open)
		draw_prompt(out);
	else
		draw_notice(out);
}

/* The pump asks only when it has written all that it was given. */
bool console_takes_output(void)
{
	AUTO_UNLOCK pthread_mutex_t *held = take_lock();

	if (console.entered && !console.cleared_ms)
		console.cleared_ms = clock_now_ms();
	return !console.open;
}

bool console_is_attached(void)
{
	AUTO_UNLOCK pthread_mutex_t *held = take_lock();

	return console.wake != NULL;
}

void console_set_notice(const char *text, bool news)
{
	AUTO_UNLOCK pthread_mutex_t *held = take_lock();

	set_text(&console.notice, text);
	console.news = text && (console.news || news);
	console.notice_printed &= !news;
	wake();
}

int console_listen(void)
{
	AUTO_UNLOCK pthread_mutex_t *held = take_lock();

	console.events = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	console.listening = console.events >= 0;
	return console.events;
}

bool console_is_open(void)
{
	AUTO_UNLOCK pthread_mutex_t *held = take_lock();

	return console.open;
}

uint64_t console_quiet_ms(void)
{
	AUTO_UNLOCK pthread_mutex_t *held = take_lock();

	if (!console.cleared_ms)
		return 0;
	return clock_now_ms() - MAX(console.keyboard.pressed_ms, console.cleared_ms);
}

void console_show(const char *text, bool takes_key)
{
	AUTO_UNLOCK pthread_mutex_t *held = take_lock();

	set_text(&console.prompt, text);
	console.takes_key = takes_key;
	console.prompt_drawn = false;
	wake();
}

int console_take_key(void)
{
	eventfd_t count;
	int key;
	AUTO_UNLOCK pthread_mutex_t *held = take_lock();

	(void)eventfd_read(console.events, &count);
	key = console.key;
	console.key = 0;
	return key;
}

void console_close(bool pass_key)
{
	AUTO_UNLOCK pthread_mutex_t *held = take_lock();

	set_text(&console.prompt, NULL);
	console.open = console.takes_key = false;
	console.key = 0;
	console.pass_key = pass_key;
	wake();
}

bool console_take_damage(void)
{
	bool damaged;
	AUTO_UNLOCK pthread_mutex_t *held = take_lock();

	damaged = console.damaged && !console.open;
	console.damaged &= !damaged;
	return damaged;
}
