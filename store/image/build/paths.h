/* The paths, URLs, modes and patterns that a Dockerfile names, as text. */
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "base/strv.h"

#define PATTERNS_MAX (256U << 10) /* bytes, of a .dockerignore */

/* `path` from the folder `base`, with no "." and no "..", which stops at "/". To be freed. */
char *paths_absolute(const char *base, const char *path);

const char *paths_last_name(const char *path);

/* Whether ADD fetches it; and if so, whether with git. */
bool paths_is_url(const char *source);
bool paths_is_git(const char *source);

/* The permissions that chmod(1) would give to an entry with this type and mode; or -EINVAL. */
int paths_change_mode(const char *change, mode_t mode);

/* A shell pattern as fnmatch() takes it, to be freed: for Docker, only ^ turns a [set] round. */
char *paths_glob(const char *pattern, size_t len);

/* Appends the lines of a .dockerignore. On failure, *line is the one at fault. */
MUST_CHECK int patterns_parse(struct strv *patterns, const char *text, size_t len,
			      unsigned int *line, struct error *err);
MUST_CHECK int patterns_add(struct strv *patterns, const char *pattern, struct error *err);

/* Whether the last pattern to match the path, or a folder above it, lacks a "!". Takes NULL. */
bool patterns_match(const struct strv *patterns, const char *path);

/* Whether a pattern with "!" could match something in the folder. */
bool patterns_may_except(const struct strv *patterns, const char *folder);
