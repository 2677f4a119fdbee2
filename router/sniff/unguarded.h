/* Notices requests to a model API that no guard sees. It only informs, and can be fooled. */
#pragma once

#include "policy/decide/decide.h"

/* The most `unguarded` events that are recorded. One is enough to mark the run. */
#define UNGUARDED_EVENTS_MAX 16

/* Records an `unguarded` event if a POST to @path, which has no query, looks like a model call. */
bool unguarded_note(const struct target *target, const char *path, size_t len);

/* The same, if these bytes from the agent start with the request line of one. */
bool unguarded_watch(const struct target *target, const char *data, size_t len);
