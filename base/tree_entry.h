/*
 * Reading one entry of a tree that somebody hostile made. No symlink is followed, and only regular
 * files are ever opened for reading. With `unlock`, our own unreadable entries get a temporary
 * chmod.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>

#include "base/buf.h"
#include "base/cleanup.h"

struct node {
	int fd; /* O_PATH */
	struct stat st;
	bool unlock;
};
#define ENTRY_INIT                                                                                 \
	{                                                                                          \
		.fd = -1                                                                           \
	}

/* -ENOENT if there is none; -ENOTDIR if a file or a symlink is in the way. "" is `top` itself. */
MUST_CHECK int entry_find(struct node *entry, int top, const char *path, bool unlock);
void entry_close(struct node *entry);
#define AUTO_ENTRY __attribute__((cleanup(entry_close)))

/* Returns a descriptor to read a regular file by. */
MUST_CHECK int entry_open(const struct node *entry);

/* Appends a file's bytes or a symlink's target; -EFBIG past `max`. */
MUST_CHECK int entry_read(const struct node *entry, size_t max, struct buf *out);

/* Whether two files or symlinks hold the same. Modes do not count; a failure counts as no. */
bool entry_same(const struct node *a, const struct node *b);

#define ENTRY_DIGEST_SIZE 32

/* A SHA-256 over a file's or symlink's content. Holes are skipped, and hash as zeros do. */
MUST_CHECK int entry_digest(const struct node *entry, uint8_t out[static ENTRY_DIGEST_SIZE]);
MUST_CHECK int entry_digest_file(int fd, off_t size, uint8_t out[static ENTRY_DIGEST_SIZE]);

static inline uint64_t timespec_ns(const struct timespec *time)
{
	return (uint64_t)time->tv_sec * 1000000000 + (uint64_t)time->tv_nsec;
}
