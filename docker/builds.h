/* What the server fetches and builds, outside any container. */
#pragma once

#include "docker/engine.h"

/* Applies lines of a Dockerfile, such as CMD, to an image, and moves its name. Waits. */
MUST_CHECK int build_changes(const char *reference, const char *lines, char **id,
			     struct error *err);

/* That no line would run or copy anything. */
MUST_CHECK int build_check_changes(const char *lines, struct error *err);

/* For the summary. */
void builds_note_pull(const char *reference);

/* A new object with its `pulls` and `builds`. */
json_t *builds_describe(void);
