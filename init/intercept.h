/*
 * System calls that init emulates or refuses. Init puts one seccomp filter on itself, which
 * every job inherits beneath its profile; a profile's refusal still wins. The filter answers some
 * calls outright, and reports others to init's loop. The loop must never call rename(), or it would
 * wait for itself.
 */
#pragma once

#include <limits.h>
#include <linux/seccomp.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

/* notification.c: a system call that seccomp has reported to init. Its thread waits for one answer.
 */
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

struct intercept_request {
	bool ownership;	      /* changes to ids that are not mapped succeed, and do nothing */
	bool renames;	      /* a folder in an overlay's lower layer can be renamed */
	bool no_setuid;	      /* no file of the host's gets a setuid or setgid bit */
	bool no_capabilities; /* no file gets any */
};

/* Before any job or thread. Sets *listener to a descriptor to poll, or to -1. */
MUST_CHECK int intercept_install(const struct intercept_request *request, int *listener,
				 struct error *err);

/* Answers a notification. Work that may take long is left to a thread. */
void intercept_handle(const struct notification *notification);

/* chmod.c: answers a call that sets a setuid or setgid bit. The arguments are fchmodat2()'s. */
void chmod_handle(const struct notification *notification, int dir, uint64_t path, uint64_t mode,
		  uint64_t flags);

/*
 * rename.c: an overlay mounted without privilege refuses, with EXDEV, to rename a folder that its
 * lower layer has. So init sees each rename first, and copies such a folder to the upper layer. The
 * rename itself is still done by the kernel, with the caller's own permissions.
 */

/* Answers the notification, now or from a thread. The arguments are those of renameat2(). */
void rename_handle(const struct notification *notification, int from_dir, uint64_t from, int to_dir,
		   uint64_t to, unsigned int flags);

/* copy_up.c: copying a folder of an overlay's lower layer to the upper one, so that it can be
 * renamed. */

/* As the unused sixth argument of renameat2(), it keeps the call from being reported to init. */
#define RENAME_UNFILTERED 0x72626c64U

/* Notes the time: a folder made after this is in the upper layer alone. */
void copy_up_init(void);

/* False for what is not a folder, and for most folders that can be renamed as they are. */
bool copy_up_may_be_needed(int dir, const char *path);

/*
 * Copies up a folder and those in it, and returns whether it replaced any. Names, contents, modes
 * and times are the same afterwards, even if it fails half-way. One thread runs it at a time.
 */
bool copy_up_tree(int dir, const char *name);

/* Before init exits: waits for the current folder to be finished, and cancels the rest. */
void copy_up_stop(void);
