#pragma once

#include "docker/engine.h"

/*
 * Decides whether a container may have this path of the host's, and gives its real path, to be
 * freed. With `create`, a folder is made if nothing is there.
 */
MUST_CHECK int bind_admit(const char *source, bool writable, bool create, char **real,
			  struct error *err);

/* The server keeps its own copy of the policy, so a launch does not see this danger. */
void bind_warn_of_policy(const char *real);

/* Appends the names of the policy's files in a folder that was admitted. They must stay read-only.
 */
void bind_list_policies(const char *real, struct strv *names);
