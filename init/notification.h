/* A system call that seccomp has reported to init. Its thread waits for one answer. */
#pragma once

#include <limits.h>
#include <linux/seccomp.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/cleanup.h"

#define NOTIFICATION_PATH_MAX (PATH_MAX + 64)

struct notification {
	int listener;
	struct seccomp_notif notice;
};

/* Takes the next notification. False if its caller has gone since poll() announced it. */
MUST_CHECK bool notification_receive(int listener, struct notification *out);

/*
 * Whether the caller still waits. It may have been killed or interrupted, and its pid or its memory
 * may since have been reused. So read and open all that is needed first, then ask this, and act
 * only through those descriptors.
 */
MUST_CHECK bool notification_is_valid(const struct notification *notification);

/*
 * A path by which init reaches what the caller means by `dir` and the string at `address`; by `dir`
 * alone if that is 0. The caller can change the meaning at any time, so act on it only with rights
 * that the caller has too.
 */
MUST_CHECK int notification_path(const struct notification *notification, int dir, uint64_t address,
				 char out[static NOTIFICATION_PATH_MAX]);

/* Replaces a descriptor of the caller's with a copy of `fd`, if the notification is still valid. */
void notification_replace_fd(const struct notification *notification, int theirs, int fd,
			     int close_on_exec);

/* The two answers: let the kernel run the system call, or return 0 or a negative errno from it. */
void notification_continue(const struct notification *notification);
void notification_return(const struct notification *notification, int result);
