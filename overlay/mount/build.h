/* The builder's parts. Private to this folder. */
#pragma once

#include "overlay/mount/plan.h"

/* Entries of the stage. */
#define STAGE_EMPTY_FOLDER "empty"
#define STAGE_EMPTY_FILE "empty-file"

#define MACHINE_ID_PATH "/var/lib/dbus/machine-id" /* /etc, which runs share, has a link to it */

#define NOBODY 65534 /* the kernel shows every id but the agent's own as this */

struct builder {
	struct root *root;
	int stage;  /* the one tmpfs behind every folder that is not the host's */
	int layers; /* RUN/files, as this mount namespace has it */
	int owners; /* the image's layer of owners, or -1 */
};

/* build.c: makes a folder or an empty file in `tree`, and the folders above it, if they are
 * missing. */
MUST_CHECK int build_make_point(int tree, const char *path, mode_t type);
/* Opens the folder that is to hold `path`, which it makes if need be, and finds the last name. */
int build_open_parent(int tree, const char *path, const char **name);

/* private_mount.c: each returns a detached tree for the mount, whose source is open as `source`. */

/* It sets no message on failure, because the caller may fall back to a copy. */
int private_mount_overlay(const struct builder *b, const struct mount *m, int source);
/* For METHOD_SPLIT, a copy with empty folders. */
int private_mount_copy(const struct builder *b, const struct mount *m, int source,
		       struct error *err);

/* system.c: each fills the attached folder `dir`. */

/* Shows a file, folder or symlink of `from`. Anything else, or nothing, is passed over. */
MUST_CHECK int system_show(int from, int dir, const char *name);
/* The listed entries of the host's / or /etc. */
MUST_CHECK int system_fill_list(const struct root *root, const struct mount *m, int source, int dir,
				struct error *err);
MUST_CHECK int system_fill_dev(const struct root *root, int dir, struct error *err);
MUST_CHECK int system_seal_dev(const struct root *root, int dir);
/* /proc and /sys, in the new root. */
MUST_CHECK int system_mount_kernel(int top, int proc, struct error *err);

/* etc.c: writes the files that give the user, host name and resolver. `source` may be -1. */
MUST_CHECK int etc_write(const struct root *root, const struct mount *m, int source, int dir);
/* The same in "etc" of a whole root, with what its package manager needs. */
MUST_CHECK int etc_write_below(const struct root *root, const struct mount *m, int source, int top);
/* Whether etc_write() makes a file of this name. */
bool etc_is_written(const char *name);

/* Appends all that etc_write() takes from the run rather than from `source`. */
void etc_describe(const struct root *root, struct buf *out);

/* accounts.c: the lines of a host's tables that may come inside, to be freed. */
char *accounts_system_users(const struct account *agent, const char *passwd);
char *accounts_system_groups(const struct account *agent, const char *passwd, const char *groups);

/* home.c: makes HOME a link to the real home, if they differ and `m`, which is ours, holds HOME. */
MUST_CHECK int home_link(const struct root *root, const struct mount *m, int tree);
MUST_CHECK int home_write_terminfo(const struct root *root, int home);

/* resume.c: writes the changes of request.from into the finished tree. */
MUST_CHECK int resume_build(const struct root *root, struct error *err);
