/*
 * Tells the keys that a person presses from all else that a terminal sends: its replies to a
 * program's queries, which that program can time and partly word, and pasted text.
 */
#pragma once

#include <stdint.h>

#include "base/buf.h"
#include "base/escape.h"

#define KEY_CONTROL(c) ((c)&0x1f)
#define KEY_ESCAPE 0x1b
#define KEYBOARD_GAP_MS 100 /* presses closer than this are pasted, or held down */

/* Starts as { 0 }. */
struct keyboard {
	struct escape escape;
	bool pasting;
	uint64_t read_ms, pressed_ms;
};

/*
 * Looks for a press of the control key `wanted`, as a byte, in the kitty keyboard protocol or
 * under xterm's modifyOtherKeys. If there is one, says which of the bytes it is.
 */
bool keyboard_find(struct keyboard *k, const char *bytes, size_t size, uint64_t now_ms, int wanted,
		   size_t *start, size_t *end);

/*
 * The key in the bytes of one read, if it came alone and after a gap; else 0. The terminal's
 * replies are added to `replies`, unless that is NULL.
 */
int keyboard_lone_key(struct keyboard *k, const char *bytes, size_t size, uint64_t now_ms,
		      struct buf *replies);
