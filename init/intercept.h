/*
 * System calls that init emulates or refuses. Init puts one seccomp filter on itself, which
 * every job inherits beneath its profile; a profile's refusal still wins. The filter answers some
 * calls outright, and reports others to init's loop. The loop must never call rename(), or it would
 * wait for itself.
 */
#pragma once

#include <stdbool.h>

#include "base/cleanup.h"
#include "base/error.h"
#include "init/notification.h"

struct intercept_request {
	bool ownership; /* changes to ids that are not mapped succeed, and do nothing */
	bool renames;	/* a folder in an overlay's lower layer can be renamed */
	bool no_setuid; /* no file gets a setuid or setgid bit, or capabilities */
};

/* Before any job or thread. Sets *listener to a descriptor to poll, or to -1. */
MUST_CHECK int intercept_install(const struct intercept_request *request, int *listener,
				 struct error *err);

/* Answers a notification. Work that may take long is left to a thread. */
void intercept_handle(const struct notification *notification);
