/* A seccomp profile as the launcher needs it: compiled, and with no use of libseccomp. */
#pragma once

#include <linux/filter.h>
#include <stdbool.h>
#include <stddef.h>

#include "base/cleanup.h"
#include "base/error.h"

struct profile {
	struct sock_filter *code; /* for struct sock_fprog */
	size_t length;		  /* in instructions, at most BPF_MAXINSNS */
	bool permits_mounts;	  /* Landlock's file rules would forbid them, so leave those out */
};

/*
 * Loads "default", "strict" or "nested" from the installed tree. A value with a '/' in it is the
 * user's own file, which a child process compiles: call this before starting threads or reaping.
 */
MUST_CHECK int profile_load(const char *name_or_path, struct profile *out, struct error *err);

/* Reads a compiled filter from fd; `name` is for messages. */
MUST_CHECK int profile_read(int fd, const char *name, struct profile *out, struct error *err);

void profile_free(struct profile *profile);
