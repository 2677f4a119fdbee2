/* Paths as text. Nothing here looks at the filesystem. */
#pragma once

#include "base/cleanup.h"

/* `dir`, one "/" and `name`; just `dir` if `name` is empty. To be freed. */
MUST_CHECK char *path_join(const char *dir, const char *name);

/* All of `path` up to and with its last "/"; "" if it has none. To be freed. */
MUST_CHECK char *path_folder(const char *path);

/* Resolves "." and ".." by the text alone, and starts a relative path from "/". To be freed. */
MUST_CHECK char *path_clean(const char *path);

/*
 * For clean absolute paths: the rest of `path` below `dir`, with no leading "/"; "" if they are
 * the same; NULL if `path` is elsewhere.
 */
const char *path_below(const char *path, const char *dir);
