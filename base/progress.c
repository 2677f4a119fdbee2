#include "base/progress.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>

#include "base/clock.h"
#include "base/text.h"

#define FIRST_MS 1000
#define TERMINAL_MS 200
#define LOG_MS 10000
#define LINE "agentrun: %s %s: %s%s"

static bool muted;

void progress_mute(void)
{
	muted = true;
}

bool progress_is_muted(void)
{
	return muted;
}

/* The name is cut so that the line fits a terminal, or else each would scroll it. */
static void show(const struct progress *p, const char *ending)
{
	AUTO_FREE char *what = NULL;
	struct winsize size = { 0 };
	size_t len = strlen(p->what);
	char amount[64];
	int rest;

	if (p->total)
		(void)snprintf(amount, sizeof(amount), "%.0f%% of %.1f MiB",
			       100 * (double)p->done / (double)p->total,
			       (double)p->total / (1 << 20));
	else
		(void)snprintf(amount, sizeof(amount), "%" PRIu64 " files, %" PRIu64 " MiB",
			       p->files, p->bytes >> 20);
	rest = snprintf(NULL, 0, LINE, p->doing, "", amount, ending);
	if (*ending == '\r' && ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > rest)
		len = MIN(len, (size_t)(size.ws_col - rest));
	what = text_escape(p->what, len);
	(void)fprintf(stderr, LINE, p->doing, what, amount, ending);
}

void progress_add(struct progress *p, uint64_t files, uint64_t bytes)
{
	uint64_t now = clock_now_ms();
	bool terminal;

	p->files += files;
	p->bytes += bytes;
	if (!p->due_ms)
		p->due_ms = now + FIRST_MS;
	if (muted || !p->doing || now < p->due_ms)
		return;
	terminal = isatty(STDERR_FILENO);
	show(p, terminal ? "\r" : " so far\n");
	p->due_ms = now + (terminal ? TERMINAL_MS : LOG_MS);
	p->shown = true;
}

void progress_end(struct progress *p)
{
	if (p->shown)
		show(p, ", done\n");
	p->shown = false;
}
