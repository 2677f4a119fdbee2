#include "base/progress.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/text.h"

#define FIRST_MS 1000
#define TERMINAL_MS 200
#define LOG_MS 10000

static bool muted;

void progress_mute(void)
{
	muted = true;
}

bool progress_is_muted(void)
{
	return muted;
}

static void show(const struct progress *p, const char *ending)
{
	AUTO_FREE char *what = text_escape(p->what, strlen(p->what));
	char share[64] = "";

	if (p->total)
		(void)snprintf(share, sizeof(share), "%.0f%% of %.1f MiB, unpacked to ",
			       100 * (double)p->done / (double)p->total,
			       (double)p->total / (1 << 20));
	(void)fprintf(stderr, "agentrun: %s %s: %s%" PRIu64 " files, %" PRIu64 " MiB%s", p->doing,
		      what, share, p->files, p->bytes >> 20, ending);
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
