/*
 * Drawing on a terminal that the agent draws on too. Its output passes unchanged, and is followed
 * only so far as to know where ours may go between it. If the agent misleads us, it can spoil the
 * display or hide a notice; a prompt does not depend on any of this.
 */
#pragma once

#include <sys/ioctl.h>

#include "base/buf.h"
#include "base/escape.h"

/* Starts as { 0 }. */
struct screen {
	struct escape escape;
	unsigned utf8_left;
	bool alternate, cursor_hidden, cursor_saved, in_frame, has_margins, in_line;
	unsigned banner_row; /* from 1, while there is a banner */
};

void screen_follow(struct screen *screen, const char *bytes, size_t size);

/* Whether the output so far ends where it may be interrupted. */
bool screen_at_rest(const struct screen *screen);

/* These add what is to be written to `out`. Each text is printable, but for a prompt's newlines. */
void screen_print_line(struct screen *screen, const char *text, struct buf *out);

/* Covers one row, and leaves the cursor as it was. Erase it before more of the agent's output. */
void screen_draw_banner(struct screen *screen, struct winsize size, const char *text,
			struct buf *out);
void screen_erase_banner(struct screen *screen, struct buf *out);

/* A prompt has the whole terminal. Leaving brings back the main screen, but not the alternate. */
void screen_enter_prompt(const struct screen *screen, struct buf *out);
void screen_draw_prompt(struct winsize size, const char *text, struct buf *out);
void screen_leave_prompt(const struct screen *screen, struct buf *out);
