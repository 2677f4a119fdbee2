/*
 * The path of a request, normalised once. Servers differ in how they read even a normalised path,
 * so it comes with the two extreme readings, and a request must be acceptable in both.
 */
#pragma once

#include <stddef.h>

#include "base/buf.h"

#define URL_PATH_MAX 16384

/* Starts as { 0 }, and may be used again. Each text starts with "/". */
struct url_path {
	/* What goes upstream: no dot segments, and one spelling for each character. */
	struct buf sent;
	/* With escapes undone, but for those of "/" and "%". */
	struct buf strict;
	/*
	 * With escapes undone twice, "\" as "/", in lower case, and without empty segments,
	 * ";parameters", or dots and spaces at the end of a segment.
	 */
	struct buf loose;
};

/* Takes a path with no query. Returns NULL, or why it has no safe meaning, as static text. */
MUST_CHECK const char *url_path_parse(struct url_path *path, const char *text, size_t len);

/* The byte that a "%XX" at the start of `text` stands for, or -1. */
int url_escape_at(const char *text, size_t left);

void url_path_free(struct url_path *path);
#define AUTO_URL_PATH __attribute__((cleanup(url_path_free)))
