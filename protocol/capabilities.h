/* The capabilities that exist in a sandbox. All are those of its own user namespace. */
#pragma once

#include <linux/capability.h>

/*
 * Root's, with one user. They reach only the files of that one host uid. CAP_SETFCAP is also what
 * it takes to map uid 0 into a nested user namespace.
 */
#define CAPS_FILES                                                                                 \
	(1U << CAP_CHOWN | 1U << CAP_DAC_OVERRIDE | 1U << CAP_FOWNER | 1U << CAP_FSETID |          \
	 1U << CAP_SETFCAP)

/* Root's, with many users. sshd needs CAP_SYS_CHROOT. */
#define CAPS_USERS                                                                                 \
	(CAPS_FILES | 1U << CAP_SETUID | 1U << CAP_SETGID | 1U << CAP_KILL | 1U << CAP_SETPCAP |   \
	 1U << CAP_NET_BIND_SERVICE | 1U << CAP_SYS_CHROOT)

/*
 * Init's, with many users. Without no_new_privs, which would disarm sudo, it takes CAP_SYS_ADMIN to
 * install a seccomp filter or Landlock. The other two let it read the paths in any user's renames,
 * and the limit that marks a job. No job has these three in its bounding set.
 */
#define CAPS_INIT (CAPS_USERS | 1U << CAP_SYS_ADMIN | 1U << CAP_SYS_PTRACE | 1U << CAP_SYS_RESOURCE)
