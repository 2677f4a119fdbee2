/* Notices requests to a model API that no guard sees. It only informs, and can be fooled. */
#pragma once

#include "policy/decide/decide.h"

/* Of a run's `unguarded` events. The first already marks it. */
#define UNGUARDED_EVENTS_MAX 16

/* Records an `unguarded` event if a POST to @path, which has no query, is a model's. */
bool unguarded_note(const struct target *target, const char *path, size_t len);

/* The same, if these bytes from the agent start with the request line of one. */
bool unguarded_watch(const struct target *target, const char *data, size_t len);
