/* What an agent writes to the terminal, and what a terminal sends. */
#include "base/keyboard.h"
#include "launcher/streams/screen.h"
#include "tests/fuzz/fuzz.h"

static void follow_and_draw(struct pieces *in, struct buf *out)
{
	const struct winsize size = { .ws_row = 24, .ws_col = 80 };
	struct screen screen = { 0 };

	while (pieces_next(in))
		screen_follow(&screen, (const char *)in->piece.at, in->piece.left);
	if (screen_at_rest(&screen))
		screen_draw_banner(&screen, size, "notice", out);
	screen_erase_banner(&screen, out);
	screen_enter_prompt(&screen, out);
	screen_leave_prompt(&screen, out);
}

/* Whatever state the agent has left a terminal in, the prompt starts as plain text. */
static void require_prompt_is_seen(const char *data, size_t len)
{
	AUTO_BUF struct buf out = { 0 };
	struct screen screen = { 0 };

	screen_follow(&screen, data, len);
	screen_enter_prompt(&screen, &out);
	screen_follow(&screen, out.data, out.len);
	require(screen_at_rest(&screen));
}

/* The agent can word some replies, but cannot put a control character in one. */
static void require_no_key_in_reply(const char *data, size_t len)
{
	AUTO_BUF struct buf reply = { 0 };
	struct keyboard k = { 0 };

	buf_add_str(&reply, ESC "]l");
	for (size_t i = 0; i < len; i++)
		if ((unsigned char)data[i] >= ' ')
			buf_add_char(&reply, data[i]);
	AUTO_PIECES struct pieces in = pieces_of(reply.data, reply.len, true);
	for (uint64_t now = 0; pieces_next(&in); now += KEYBOARD_GAP_MS) {
		int key =
			keyboard_lone_key(&k, (const char *)in.piece.at, in.piece.left, now, NULL);

		require(key == 0 || key == KEY_ESCAPE);
	}
}

void fuzz(const char *data, size_t len)
{
	AUTO_BUF struct buf drawn = { 0 }, replies = { 0 };
	size_t start, end;

	require_cuts_do_not_matter(follow_and_draw, data, len, &drawn);
	require_prompt_is_seen(data, len);
	require_no_key_in_reply(data, len);
	if (keyboard_find(&(struct keyboard){ 0 }, data, len, 0, KEY_CONTROL(']'), &start, &end))
		require(start < end && end <= len);
	(void)keyboard_lone_key(&(struct keyboard){ 0 }, data, len, KEYBOARD_GAP_MS, &replies);
	require(replies.len <= len);
}
