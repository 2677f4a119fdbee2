/* Where a path on the host really leads: through which symlinks, and on which mounts. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

#include "base/error.h"
#include "base/strv.h"

enum host_need { HOST_MUST_EXIST, HOST_MAY_BE_MISSING };

/*
 * Like realpath() on an absolute path, but also appends the real place of each symlink that it
 * followed to `links`, even when it fails.
 */
MUST_CHECK int host_resolve(const char *path, enum host_need need, char **real, struct strv *links);

struct host_mount {
	const char *id;
	const char *device; /* "MAJOR:MINOR" */
	const char *root;   /* the folder of that filesystem which is mounted */
	const char *point;
	const char *options; /* of the mount, starting with "ro" or "rw" */
	bool propagates;
	const char *type;
	const char *upper; /* of an overlay, as its maker named it; or NULL */
};

struct host_mounts {
	struct host_mount *v;
	size_t n;
	char *text; /* what the strings point into */
};

MUST_CHECK int host_mounts_read(struct host_mounts *mounts, struct error *err);
MUST_CHECK int host_mounts_read_from(struct host_mounts *mounts, const char *mountinfo,
				     struct error *err);
void host_mounts_free(struct host_mounts *mounts);

/* Whether anything is mounted strictly beneath a real path. */
bool host_has_submounts(const struct host_mounts *mounts, const char *path);

/* Whether a real path is in /proc, /sys, /dev or the like, wherever that is mounted. */
bool host_is_kernel_tree(const struct host_mounts *mounts, const char *path);

/* Appends every other place where a bind mount or an upper layer shows a real path, or a part of
 * it. */
void host_aliases(const struct host_mounts *mounts, const char *path, struct strv *aliases);
