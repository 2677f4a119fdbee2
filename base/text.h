/* Text: character classes that ignore the locale, and making any bytes safe to show. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/cleanup.h"

static inline bool ascii_is_digit(int c)
{
	return c >= '0' && c <= '9';
}

static inline int ascii_lower(int c)
{
	return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c;
}

static inline bool ascii_is_alpha(int c)
{
	return ascii_lower(c) >= 'a' && ascii_lower(c) <= 'z';
}

static inline bool ascii_is_alnum(int c)
{
	return ascii_is_alpha(c) || ascii_is_digit(c);
}

/* The value of a hexadecimal digit, or -1. */
int ascii_hex_value(int c);

/* What follows `prefix` in `text`, or NULL if it does not start so. */
const char *text_after(const char *text, const char *prefix);
const char *text_after_nocase(const char *text, const char *prefix);
bool text_ends_with(const char *text, const char *suffix);

/* "*" stands for any text; nothing else is special. The second takes texts with no final NUL. */
bool text_glob(const char *pattern, const char *text);
bool text_glob_n(const char *pattern, size_t pattern_len, const char *text, size_t len);

/* For a list that ends with NULL, as one from GLOBS() does. */
bool text_glob_any(const char *const *patterns, const char *text);
#define GLOBS(...) ((const char *const[]){ __VA_ARGS__, NULL })

/* Takes decimal digits and nothing else, up to `max`. */
MUST_CHECK bool text_to_u64(const char *text, uint64_t max, uint64_t *out);

/* The reverse, at a fraction of snprintf()'s cost. The result points into `room`. */
#define TEXT_U64_SIZE sizeof("18446744073709551615")
const char *text_from_u64(uint64_t number, char room[static TEXT_U64_SIZE]);

/* The length of the valid UTF-8 character at the start of `bytes`, or 0. `code` may be NULL. */
size_t utf8_decode(const void *bytes, size_t len, uint32_t *code);

/*
 * One line that a terminal shows as it is, to be freed. Controls, invalid UTF-8 and the characters
 * that hide or reorder text are spelled \xNN.
 */
MUST_CHECK char *text_escape(const void *bytes, size_t len);

/* `word` as a shell reads it back, quoted only if need be; to be freed. */
MUST_CHECK char *text_shell_quote(const char *word);

/* Prints "agentrun: ", the escaped message and a newline on stderr, in one write. */
void say(const char *format, ...) PRINTF_LIKE(1, 2);
