/* Notices requests to a model API that no guard sees. It only informs, and can be fooled. */
#pragma once

#include <jansson.h>

#include "policy/decide/decide.h"

/* An `unguarded` event for audit_record(); or NULL, once the run has had enough of them. */
json_t *unguarded_event(const struct target *target, const char *kind, const char *path,
			size_t len);

/* Records such an event if a POST to @path, which has no query, looks like a model call. */
bool unguarded_note(const struct target *target, const char *path, size_t len);

/* The same, if these bytes from the agent start with the request line of one. */
bool unguarded_watch(const struct target *target, const char *data, size_t len);
