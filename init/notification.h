/* A system call that seccomp has reported to init. Its thread waits for one answer. */
#pragma once

#include <limits.h>
#include <linux/seccomp.h>
#include <stdint.h>

#include "base/cleanup.h"

#define CALL_PATH_MAX (PATH_MAX + 64)

struct call {
	int listener;
	struct seccomp_notif notice;
};

/*
 * A path by which init reaches what the caller means by `dir` and the string at `address`; by `dir`
 * alone if that is 0. The caller can change the meaning at any time, so act on it only with rights
 * that the caller has too.
 */
MUST_CHECK int call_path(const struct call *call, int dir, uint64_t address,
			 char out[static CALL_PATH_MAX]);

/* Puts a copy of `fd` in the place of one of the caller's descriptors. */
void call_replace_fd(const struct call *call, int theirs, int fd, int close_on_exec);

/* The answers: the kernel makes the call after all, or it gives 0 or a negative errno. */
void call_continue(const struct call *call);
void call_return(const struct call *call, int result);
