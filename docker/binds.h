#pragma once

#include "docker/engine.h"

/*
 * Decides whether a container may have this path of the host's, and gives its real path, to be
 * freed. With `create`, a folder is made if nothing is there.
 */
MUST_CHECK int bind_admit(const char *source, bool writable, bool create, char **real,
			  struct error *err);

/* A container is about to get this folder, so later links in it are not to be trusted. */
void bind_note_writable(const char *real);

/* Refuses a `write` that holds a policy's file. A launch sees only the server's own copy. */
MUST_CHECK int bind_check_policy(const struct policy *policy, struct error *err);

/* Appends the names of the policy's files in a folder that was admitted. They must stay read-only.
 */
void bind_list_policies(const char *real, struct strv *names);
