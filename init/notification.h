/* A system call that seccomp has reported to init. Its thread waits for one answer. */
#pragma once

#include <limits.h>
#include <linux/seccomp.h>
#include <stdint.h>

#include "base/cleanup.h"

#define NOTIFICATION_PATH_MAX (PATH_MAX + 64)

struct notification {
	int listener;
	struct seccomp_notif notice;
};

/*
 * A path by which init reaches what the caller means by `dir` and the string at `address`; by `dir`
 * alone if that is 0. The caller can change the meaning at any time, so act on it only with rights
 * that the caller has too.
 */
MUST_CHECK int notification_path(const struct notification *notification, int dir, uint64_t address,
				 char out[static NOTIFICATION_PATH_MAX]);

/* Puts a copy of `fd` in the place of one of the caller's descriptors. */
void notification_replace_fd(const struct notification *notification, int theirs, int fd,
			     int close_on_exec);

/* The answers: the kernel makes the call after all, or it gives 0 or a negative errno. */
void notification_continue(const struct notification *notification);
void notification_return(const struct notification *notification, int result);
