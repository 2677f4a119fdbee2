/*
 * The lines of a text file as editors save it: UTF-8, or UTF-16 with a byte order mark, with any
 * line ending. Policies, seccomp profiles and task lists are all read through this.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/cleanup.h"
#include "base/error.h"

struct lines {
	unsigned number; /* of the line that was returned last; 0 before the first */

	/* Private. */
	char *text, *rest;
	const char *comment_marks;
	bool has_lf_lines;
};

/* Fails if the bytes are not text. Each of `comment_marks` may start a comment. */
MUST_CHECK int lines_open(struct lines *lines, const char *bytes, size_t len,
			  const char *comment_marks, struct error *err);

/*
 * Returns 1 with the next line, which the caller may edit, or 0 at the end. In a file of LF lines,
 * a lone CR after a comment mark is an error: some editors show the text behind it as part of the
 * comment, and others as a line of its own.
 */
MUST_CHECK int lines_next(struct lines *lines, char **line, struct error *err);

/* Puts "PATH:LINE" before the message, or only the path if no line has been read. */
void lines_locate(const struct lines *lines, const char *path, struct error *err);

void lines_close(struct lines *lines);
#define AUTO_LINES __attribute__((cleanup(lines_close)))

/*
 * Blanks are the space and the tab, and what text pasted from a web page has in their place:
 * no-break spaces, zero-width spaces and byte order marks.
 */
size_t blank_len(const char *text); /* of the blank that `text` starts with, or 0 */
char *blanks_skip(const char *text);
char *blanks_trim(char *text); /* from both ends, in place */

/* Whether a blank that takes up room stands before `at`, within the text from `start` on. */
bool blank_precedes(const char *start, const char *at);

/* Copies `len` bytes with only plain blanks, and returns the end. `out` may be `text` or before. */
char *blanks_copy_plain(char *out, const char *text, size_t len);
void blanks_make_plain(char *text);
