/*
 * Running a job as another user. A sandbox has one uid, so the job gets a user namespace in which
 * that uid has another number. Each function returns a negative number, and sets errno, on failure.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "base/cleanup.h"
#include "base/strv.h"

struct user {
	bool other; /* if false, there is nothing to do */
	uid_t uid, outer_uid;
	gid_t gid, outer_gid;
};

/* Looks a name or uid up in /etc/passwd (else ENOENT), and sets HOME, USER and LOGNAME. */
MUST_CHECK int user_find(const char *name, struct user *user, struct strv *env);

/* Before the seccomp filter, which forbids it. */
MUST_CHECK int user_unshare(const struct user *user);

/*
 * After the filter is on and init's descriptors are closed: the maps can only be written by a
 * process that the agent could trace. Leaves no capability, nor a way to get one by exec.
 */
MUST_CHECK int user_switch(const struct user *user);
