/* Landlock: a second layer under the mounts and namespaces, where the kernel has it. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/error.h"

struct landlock_request {
	const char *const *writable; /* folders and files; list /dev and /proc too if need be */
	size_t n_writable;
	bool permit_mounts; /* leave out the file rules, under which mount(2) always fails */
	const char *live;   /* a folder in which no socket of the host's may be reached, or NULL */
};

/*
 * Confines the calling thread and all it starts: read and execute beneath /, write only beneath
 * the given paths, and no signal or abstract socket that leaves the sandbox. Call it after
 * pivot_root, with no_new_privs set.
 *
 * *abi is the kernel's Landlock version, or 0 when nothing was applied: the kernel has no Landlock,
 * or none of use here (file rules need version 2, scopes version 6). Any other failure is an error.
 */
MUST_CHECK int landlock_restrict(const struct landlock_request *request, int *abi,
				 struct error *err);
