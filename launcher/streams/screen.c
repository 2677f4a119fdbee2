#include "launcher/streams/screen.h"

#include <string.h>

#define SAVE_CURSOR ESC "7" /* with its colours, character set and origin mode */
#define RESTORE_CURSOR ESC "8"
#define PLAIN_TEXT CSI "?6l" CSI "0m" ESC "(B\017"
#define CLEAR CSI "2J"

/* Ends any sequence or string, and each mode in which a terminal would not show what follows. */
#define WAKE_UP "\030" ESC "\\" ESC "<" CSI "4i" CSI "?2026l" CSI "?69l"

enum { MODES_MAX = 16 };

static void set_mode(struct screen *screen, int mode, bool on)
{
	if (mode == 47 || mode == 1047 || mode == 1049)
		screen->alternate = on;
	else if (mode == 25)
		screen->cursor_hidden = !on;
	else if (mode == 2026) /* synchronized output */
		screen->in_frame = on;
}

static void see_sequence(struct screen *screen)
{
	const struct escape *e = &screen->escape;
	const char final = escape_final(e);
	const bool control = e->text[1] == '[', private = control && e->text[2] == '?';
	int mode;

	if (strcmp(e->text, SAVE_CURSOR) == 0 || strcmp(e->text, CSI "s") == 0)
		screen->cursor_saved = true;
	else if (strcmp(e->text, RESTORE_CURSOR) == 0 || strcmp(e->text, CSI "u") == 0)
		screen->cursor_saved = false;
	else if (strcmp(e->text, ESC "c") == 0)
		*screen = (struct screen){ 0 };
	else if (control && !private && final == 'r')
		screen->has_margins = escape_number(e, 1, 0) > 0;
	else if (private && (final == 'h' || final == 'l'))
		for (unsigned i = 0; i < MODES_MAX && (mode = escape_number(e, i, 0)) >= 0; i++)
			set_mode(screen, mode, final == 'h');
}

static void see_text(struct screen *screen, unsigned char byte)
{
	if ((byte & 0xc0) == 0x80)
		screen->utf8_left -= screen->utf8_left > 0;
	else
		screen->utf8_left = byte >= 0xf0 ? 3 : byte >= 0xe0 ? 2 : byte >= 0xc0;
	if (byte >= ' ' || byte == '\n')
		screen->in_line = byte != '\n';
}

void screen_follow(struct screen *screen, const char *bytes, size_t size)
{
	for (size_t i = 0; i < size; i++) {
		const enum escape_token token =
			escape_feed(&screen->escape, (unsigned char)bytes[i]);

		if (token == ESCAPE_PLAIN)
			see_text(screen, (unsigned char)bytes[i]);
		else if (token == ESCAPE_SHORT || token == ESCAPE_CONTROL)
			see_sequence(screen);
	}
}

bool screen_at_rest(const struct screen *screen)
{
	return screen->escape.state == AT_TEXT && !screen->utf8_left && !screen->in_frame;
}

void screen_print_line(struct screen *screen, const char *text, struct buf *out)
{
	buf_printf(out, "%s\r%s\r\n", screen->in_line ? "\r\n" : "", text);
	screen->in_line = false;
}

/*
 * A full-screen program takes its commands at the bottom, so there the banner is at the top. On the
 * main screen the top is history, which nobody would draw again.
 */
void screen_draw_banner(struct screen *screen, struct winsize size, const char *text,
			struct buf *out)
{
	/* Down and up again: this scrolls only if the user is typing in the last row. */
	if (!screen->alternate && !screen->cursor_hidden && !screen->has_margins)
		buf_add_str(out, ESC "D" CSI "A");
	screen->banner_row = screen->alternate ? 1 : size.ws_row;
	buf_printf(out, SAVE_CURSOR PLAIN_TEXT CSI "%u;1H" CSI "2K" CSI "7m%.*s" RESTORE_CURSOR,
		   screen->banner_row, size.ws_col - 1, text);
}

void screen_erase_banner(struct screen *screen, struct buf *out)
{
	if (screen->banner_row)
		buf_printf(out, SAVE_CURSOR PLAIN_TEXT CSI "%u;1H" CSI "2K" RESTORE_CURSOR,
			   screen->banner_row);
	screen->banner_row = 0;
}

void screen_enter_prompt(const struct screen *screen, struct buf *out)
{
	buf_printf(out, WAKE_UP "%s" PLAIN_TEXT CLEAR,
		   screen->alternate ? SAVE_CURSOR : CSI "?1049h");
}

/*
 * Each row is placed by number, so that the agent's margins and wrapping mean nothing. All is in
 * one colour, so that no change to the palette can hide just a part.
 */
void screen_draw_prompt(struct winsize size, const char *text, struct buf *out)
{
	const size_t width = MAX(size.ws_col, 2) - 1U;

	buf_add_str(out, CLEAR);
	for (unsigned row = 1; *text && row <= size.ws_row; row++) {
		const size_t len = MIN(strcspn(text, "\n"), width);

		buf_printf(out, CSI "%u;1H%.*s", row, (int)len, text);
		text += len + (text[len] == '\n');
	}
}

void screen_leave_prompt(const struct screen *screen, struct buf *out)
{
	buf_add_str(out, screen->alternate ? CLEAR RESTORE_CURSOR : CSI "?1049l");
	if (screen->escape.state != AT_TEXT) /* the agent's next bytes are the rest of this */
		buf_add(out, screen->escape.text, screen->escape.len);
}
