/*
 * The kernel's calls for mounting and resolving by descriptor, which older C libraries lack.
 * Each returns a close-on-exec descriptor or 0, or else a negative errno with errno set too.
 */
#pragma once

#include <linux/mount.h>
#include <linux/openat2.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/cleanup.h"

#define FD_PATH_MAX 32

/* A name for a descriptor, for calls that take only paths. It lasts as long as the block. */
#define FD_PATH(fd) kernel_fd_path((char[FD_PATH_MAX]){ 0 }, (fd))
const char *kernel_fd_path(char out[static FD_PATH_MAX], int fd);

/* Closes the descriptor in the slot, if any, and puts another there. */
static inline void replace_fd(int *slot, int fd)
{
	close_fd(slot);
	*slot = fd;
}

/* openat2() with RESOLVE_* flags. An empty path means `dir` itself, which may be a file. */
int kernel_open(int dir, const char *path, int flags, uint64_t resolve);

/* Whether this process may list the folder and look at its entries. */
bool kernel_may_list(int dir, const char *name);

struct kernel_option {
	const char *key;
	const char *value; /* NULL for a flag */
};

/* A new, detached filesystem. `options` ends with a NULL key; `attributes` are MOUNT_ATTR_*. */
int kernel_new_mount(const char *type, const struct kernel_option *options,
		     unsigned int attributes);

/* A detached bind of `path` in `dir` with all mounts beneath it, with `attributes` added. */
int kernel_clone(int dir, const char *path, unsigned int attributes);

/* Changes a mount and all beneath it. */
MUST_CHECK int kernel_set_mount(int tree, const struct mount_attr *attr);

/* Stops mounts and unmounts from spreading to or from a tree. */
MUST_CHECK int kernel_make_private(int tree);

/* Attaches a detached tree at `path` in `dir`. */
MUST_CHECK int kernel_attach(int tree, int dir, const char *path);

/* Makes the attached tree the root and the working directory, and drops the old root. */
MUST_CHECK int kernel_switch_root(int tree);
