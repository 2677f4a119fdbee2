#include "base/escape.h"

#include <string.h>

#include "base/text.h"

enum { BEL = 0x07, CAN = 0x18, SUB = 0x1a, ESC_BYTE = 0x1b, DEL = 0x7f };
enum { NUMBER_MAX = 10000000 };

static void keep(struct escape *e, unsigned char byte)
{
	e->too_long |= e->len == ESCAPE_TEXT_MAX;
	if (e->too_long)
		return;
	e->text[e->len++] = (char)byte;
	e->text[e->len] = '\0';
}

static void begin(struct escape *e)
{
	e->state = AFTER_ESC;
	e->len = 0;
	e->too_long = false;
	keep(e, ESC_BYTE);
}

static enum escape_token end(struct escape *e, enum escape_token token)
{
	e->state = AT_TEXT;
	return token;
}

static enum escape_token feed_string(struct escape *e, unsigned char byte)
{
	keep(e, byte);
	if (e->state == AFTER_STRING_ESC || (byte == BEL && e->text[1] == ']'))
		return end(e, ESCAPE_STRING);
	if (byte == ESC_BYTE)
		e->state = AFTER_STRING_ESC;
	return ESCAPE_MORE;
}

enum escape_token escape_feed(struct escape *e, unsigned char byte)
{
	if (e->state == AFTER_STRING_ESC && byte != '\\')
		begin(e);
	if (byte == CAN || byte == SUB)
		return end(e, ESCAPE_PLAIN);
	if (e->state == IN_STRING || e->state == AFTER_STRING_ESC)
		return feed_string(e, byte);
	if (byte == ESC_BYTE) {
		begin(e);
		return ESCAPE_MORE;
	}
	/* A control character takes effect even in the middle of a sequence. */
	if (e->state == AT_TEXT || byte < ' ' || byte == DEL)
		return ESCAPE_PLAIN;
	keep(e, byte);
	if (e->state == IN_CONTROL)
		return byte >= '@' ? end(e, ESCAPE_CONTROL) : ESCAPE_MORE;
	if (byte < '0')
		e->state = IN_SHORT;
	else if (e->state == AFTER_ESC && byte == '[')
		e->state = IN_CONTROL;
	else if (e->state == AFTER_ESC && strchr("]PX^_k", byte)) /* k: a title, in screen */
		e->state = IN_STRING;
	else
		return end(e, ESCAPE_SHORT);
	return ESCAPE_MORE;
}

char escape_final(const struct escape *e)
{
	return e->too_long || e->len == 0 ? '\0' : e->text[e->len - 1];
}

int escape_number(const struct escape *e, unsigned n, unsigned sub)
{
	unsigned at_n = 0, at_sub = 0;
	int number = -1;

	for (size_t i = strlen(CSI); i < e->len && at_n <= n; i++) {
		if (e->text[i] == ';') {
			at_n++;
			at_sub = 0;
		} else if (e->text[i] == ':') {
			at_sub++;
		} else if (at_n == n && at_sub == sub && ascii_is_digit(e->text[i])) {
			number = MIN(MAX(number, 0) * 10 + e->text[i] - '0', NUMBER_MAX);
		}
	}
	return number;
}
