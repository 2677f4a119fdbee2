#include "base/keyboard.h"

#include <string.h>

/* After such a silence, what looked like the start of a sequence was a key, such as Alt-]. */
#define SEQUENCE_GAP_MS 500

enum { NO_KEY = 0, OTHER_KEY = -1 };
enum { SHIFT = 1, CONTROL = 4, LOCKS = 64 | 128 };
enum { KITTY_REPEAT = 2, KITTY_RELEASE = 3, KITTY_MODIFIERS = 57441, KITTY_LAST_MODIFIER = 57454 };

/* Both protocols send one more than the set of modifiers. */
static int with_modifiers(int code, int parameter)
{
	const int modifiers = (MAX(parameter, 1) - 1) & ~(LOCKS | SHIFT);

	if (code <= 0 || code > '~')
		return OTHER_KEY;
	if (modifiers == CONTROL && code > '@')
		return KEY_CONTROL(code) ?: OTHER_KEY;
	return modifiers || (parameter > 1 && (parameter - 1) & SHIFT) ? OTHER_KEY : code;
}

/* CSI code:shifted:latin ; modifiers:event u */
static int kitty_key(const struct escape *e)
{
	const int code = escape_number(e, 0, 0), event = escape_number(e, 1, 1);

	if (event == KITTY_RELEASE || (code >= KITTY_MODIFIERS && code <= KITTY_LAST_MODIFIER))
		return NO_KEY;
	if (event == KITTY_REPEAT)
		return OTHER_KEY;
	return with_modifiers(code > '~' ? escape_number(e, 0, 2) : code, escape_number(e, 1, 0));
}

static bool is_reply(const struct escape *e, enum escape_token token)
{
	const char final = escape_final(e);

	if (token != ESCAPE_CONTROL)
		return token == ESCAPE_STRING;
	return e->text[2] == '?' || (final && strchr("IORcnty", final));
}

/* The key that this byte completes. */
static int feed(struct keyboard *k, unsigned char byte, struct buf *replies)
{
	struct escape *e = &k->escape;
	const enum escape_token token = escape_feed(e, byte);

	if (token == ESCAPE_MORE)
		return NO_KEY;
	if (token == ESCAPE_CONTROL && strcmp(e->text, k->pasting ? CSI "201~" : CSI "200~") == 0) {
		k->pasting = !k->pasting;
		return OTHER_KEY;
	}
	if (k->pasting || token == ESCAPE_SHORT)
		return OTHER_KEY;
	if (token == ESCAPE_PLAIN)
		return byte ?: OTHER_KEY;
	if (is_reply(e, token)) {
		if (replies && !e->too_long)
			buf_add(replies, e->text, e->len);
		return NO_KEY;
	}
	if (escape_final(e) == 'u')
		return kitty_key(e);
	if (escape_final(e) == '~' &&
	    escape_number(e, 0, 0) == 27) /* CSI 27 ; modifiers ; code ~ */
		return with_modifiers(escape_number(e, 2, 0), escape_number(e, 1, 0));
	return e->text[2] == '<' ? NO_KEY : OTHER_KEY; /* the first is the mouse */
}

bool keyboard_find(struct keyboard *k, const char *bytes, size_t size, uint64_t now_ms, int wanted,
		   size_t *start, size_t *end)
{
	if (now_ms - k->read_ms > SEQUENCE_GAP_MS)
		*k = (struct keyboard){ 0 };
	k->read_ms = now_ms;
	for (size_t i = 0; i < size; i++) {
		const bool as_byte = bytes[i] == wanted;

		if (as_byte) /* no half-typed sequence may hide it */
			k->escape.state = AT_TEXT;
		if (feed(k, (unsigned char)bytes[i], NULL) != wanted)
			continue;
		*end = i + 1;
		*start = *end - (as_byte ? 1 : MIN(k->escape.len, *end));
		k->pressed_ms = now_ms;
		return true;
	}
	return false;
}

int keyboard_lone_key(struct keyboard *k, const char *bytes, size_t size, uint64_t now_ms,
		      struct buf *replies)
{
	const bool after_gap = now_ms - k->pressed_ms >= KEYBOARD_GAP_MS;
	size_t presses = 0;
	int key = NO_KEY;

	if (k->escape.state == AFTER_ESC && now_ms - k->read_ms > SEQUENCE_GAP_MS)
		k->escape.state = AT_TEXT;
	k->read_ms = now_ms;
	/* It may be the start of a reply instead, so the rest of one is still expected. */
	if (size == 1 && bytes[0] == KEY_ESCAPE) {
		k->pasting = false;
		(void)escape_feed(&k->escape, KEY_ESCAPE);
		return KEY_ESCAPE;
	}
	for (size_t i = 0; i < size; i++) {
		const int pressed = feed(k, (unsigned char)bytes[i], replies);

		presses += pressed != NO_KEY;
		key = pressed ?: key;
	}
	if (presses)
		k->pressed_ms = now_ms;
	return presses == 1 && after_gap && key != OTHER_KEY ? key : NO_KEY;
}
