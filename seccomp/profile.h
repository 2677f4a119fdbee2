/* A seccomp profile as the launcher needs it: compiled, and with no use of libseccomp. */
#pragma once

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdbool.h>
#include <stddef.h>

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

/*
 * A compiled profile is a plain array of struct sock_filter that any loader can hand to the kernel.
 * Its last instruction is never reached: a "kill" whose 16 spare bits hold the format's version
 * and what the launcher must know about the profile.
 */
#define TRAILER_CODE (BPF_RET | BPF_K)
#define TRAILER_VERSION (SECCOMP_RET_KILL_PROCESS | 0x0100U)
#define TRAILER_FLAGS 0x00ffU
#define TRAILER_PERMITS_MOUNTS 0x0001U
