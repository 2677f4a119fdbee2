/*
 * Finds the escape sequences (ECMA-48) in what a terminal is sent, or sends. It keeps a fixed
 * amount of state and allocates nothing, whatever the bytes are.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define ESC "\033"
#define CSI ESC "["
#define ESCAPE_TEXT_MAX 256

enum escape_token {
	ESCAPE_MORE,	/* the byte is part of a sequence that goes on */
	ESCAPE_PLAIN,	/* it is text, or a control character */
	ESCAPE_SHORT,	/* it ends a sequence such as ESC 7 */
	ESCAPE_CONTROL, /* or one that began with CSI */
	ESCAPE_STRING,	/* or a string: OSC, DCS and the like */
};

/* Starts as { 0 }. */
struct escape {
	enum { AT_TEXT, AFTER_ESC, IN_SHORT, IN_CONTROL, IN_STRING, AFTER_STRING_ESC } state;
	char text[ESCAPE_TEXT_MAX + 1]; /* the sequence so far, or the last one; with a NUL */
	size_t len;
	bool too_long; /* `text` is only its start */
};

enum escape_token escape_feed(struct escape *e, unsigned char byte);

/* The last byte of the sequence that has just ended; 0 if that was too long to keep. */
char escape_final(const struct escape *e);

/* Of a control sequence: part `sub` (after ":") of parameter `n` (after ";"), or -1. */
int escape_number(const struct escape *e, unsigned n, unsigned sub);
