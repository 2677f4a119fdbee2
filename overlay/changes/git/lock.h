/*
 * Git's own lock files, since the user may be running git. Ours are made with the sticky bit, so
 * one that a killed apply left is told from one of git's. The caller keeps other applies out.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/error.h"

struct lock {
	int dir, fd;
	char *name, *lock_name; /* in `dir` */
};
#define LOCK_INIT                                                                                  \
	{                                                                                          \
		.dir = -1, .fd = -1                                                                \
	}

/* Makes PATH.lock beneath `top`, and the folders above it. It waits a little for git to finish. */
MUST_CHECK int lock_take(struct lock *lock, int top, const char *path, struct error *err);

/* Only waits in the same way. */
MUST_CHECK int lock_await(int top, const char *path, struct error *err);

/* Puts these bytes at the path, durably, and gives up the lock. */
MUST_CHECK int lock_commit(struct lock *lock, const void *bytes, size_t len, struct error *err);

/* The first half of that. */
MUST_CHECK int lock_write(struct lock *lock, const void *bytes, size_t len, struct error *err);

/* The second half, to any name in the same folder. */
MUST_CHECK int lock_rename(struct lock *lock, const char *name, struct error *err);

void lock_release(struct lock *lock);
#define AUTO_LOCK __attribute__((cleanup(lock_release)))

/* Removes the locks that a killed apply left in a git folder. */
void lock_remove_stale(int top);

/* Makes a missing file appear with these bytes, so that no crash leaves it empty. False if not. */
bool lock_start_log(int top, const char *path, const void *bytes, size_t len);

/* Opens a file to append to, making it and its folders where they are missing. */
MUST_CHECK int lock_open_log(int top, const char *path);
