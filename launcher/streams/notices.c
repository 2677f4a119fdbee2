#include "launcher/streams/notices.h"

#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "launcher/streams/console.h"
#include "launcher/streams/terminal.h"

#define PASSING_MS 10000
#define NARROW_MS 200 /* long enough for a program to see the size before it changes back */

static struct {
	char *passing, *kept;
	struct event *expiry, *widen;
} notices;

static char *with_prefix(const char *text)
{
	AUTO_FREE char *safe = text_escape(text, strlen(text));

	return xasprintf("agentrun: %s", safe);
}

/* There is no way to ask for a redraw, but every full-screen program makes one for a new size. */
void notice_mend_display(void)
{
	if (!notices.widen || !console_take_damage())
		return;
	terminal_narrow();
	supervisor_arm(notices.widen, NARROW_MS);
}

static void on_widen(int fd, short what, void *arg)
{
	terminal_resize();
}

static void show(bool news)
{
	const char *text = notices.passing ?: notices.kept;

	console_set_notice(text, news);
	if (!text)
		notice_mend_display();
}

void notice_prolong(void)
{
	if (notices.expiry)
		event_del(notices.expiry);
}

void notice_withdraw(void)
{
	free(take_ptr(notices.passing));
	show(false);
}

static void on_expiry(int fd, short what, void *arg)
{
	notice_withdraw();
}

void notice_tell(const char *format, ...)
{
	AUTO_FREE char *text = NULL;
	va_list args;

	va_start(args, format);
	text = xvasprintf(format, args);
	va_end(args);
	if (!notices.expiry) {
		say("%s", text);
		return;
	}
	free(notices.passing);
	notices.passing = with_prefix(text);
	supervisor_arm(notices.expiry, PASSING_MS);
	show(true);
}

void notice_keep(const char *text, bool news)
{
	if (!notices.expiry)
		return;
	free(notices.kept);
	notices.kept = text ? with_prefix(text) : NULL;
	if (news)
		free(take_ptr(notices.passing));
	show(news);
}

static void on_notice(struct supervisor *s, enum notice notice)
{
	if (notice != NOTICE_STARTED || !console_is_attached())
		return;
	notices.expiry = supervisor_watch(s, -1, 0, on_expiry, NULL);
	notices.widen = supervisor_watch(s, -1, 0, on_widen, NULL);
}

static void stop(struct supervisor *s)
{
	supervisor_unwatch(&notices.expiry);
	supervisor_unwatch(&notices.widen);
	free(take_ptr(notices.passing));
	free(take_ptr(notices.kept));
}

const struct supervisor_part notices_part = { .notice = on_notice, .stop = stop };
