/* The inside of a value: comments, quotes and commas. */
#pragma once

#include <stdbool.h>

#include "base/error.h"
#include "base/strv.h"

/* Cuts blanks from both ends, in place. */
char *syntax_trim(char *text);

/* The first `what` outside quotes, or NULL. */
const char *syntax_find(const char *text, const char *what);

/* Cuts off a comment and trims, in place. In `free_text`, "#word" is no comment. */
char *syntax_cut_comment(char *text, bool free_text);

/* A copy in which the blanks outside quotes are plain ones. To be freed. */
char *syntax_plain_blanks(const char *text);

/* Whether there is nothing, or an empty pair of quotes. */
bool syntax_is_empty(const char *text);

/* These trim the items and skip empty ones. Paths keep their quotes; words lose them. */
void syntax_split_paths(const char *text, struct strv *out);
void syntax_split_words(const char *text, struct strv *out);

/* Whether the whole of `text` is one quoted string. */
bool syntax_is_quoted(const char *text);

/* Trims, then undoes the quotes and escapes if `text` starts with a quote. */
MUST_CHECK int syntax_unquote(const char *text, char **out, struct error *err);

/* The inverse, which quotes only where it must. To be freed. */
char *syntax_quote(const char *text);

bool syntax_is_utf8(const char *text);

/* syntax_split_words() undoes no escape, so this refuses a word that would be printed with one. */
MUST_CHECK int syntax_check_word(const char *text, struct error *err);
