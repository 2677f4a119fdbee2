/*
 * System calls that init emulates or refuses. Init puts one seccomp filter on itself, which
 * every job inherits beneath its profile; a profile's refusal still wins. The filter answers some
 * calls outright, and reports others to init's loop. The loop must never call rename() or link(),
 * or it would wait for itself.
 */
#pragma once

#include <limits.h>
#include <linux/seccomp.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>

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

/* Opens the folder that holds the last name of such a path. */
int notification_open_parent(const char *path);

/* The path of a name in that folder, to be freed. It is the caller's, if that has its own mounts.
 */
MUST_CHECK char *notification_path_of(int parent, const char *name);

/* Calls `work` in a detached thread, with a copy of `task` that it must free. */
MUST_CHECK bool notification_start_thread(void *(*work)(void *task), const void *task, size_t size);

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
	bool no_folders;      /* no lower layer has a folder, so renames need no help after all */
	bool hosts_gvisor;    /* the caller is runsc, whose ids are those of its own namespace */
	bool under_gvisor;    /* init is to be shielded from signals */
};

/* Before any job or thread. Sets *listener to a descriptor to poll, or to -1. */
MUST_CHECK int intercept_install(const struct intercept_request *request, int *listener,
				 struct error *err);

/* Answers a notification. Work that may take long is left to a thread. */
void intercept_handle(const struct notification *notification);

/* chmod.c: answers a call that sets a setuid or setgid bit. The arguments are fchmodat2()'s. */
void chmod_handle(const struct notification *notification, int dir, uint64_t path, uint64_t mode,
		  uint64_t flags);

/* identity.c: an id that is not mapped gives EINVAL, where a host's user would get EPERM. */
void identity_refuse(const struct notification *notification);
void identity_refuse_owner(const struct notification *notification, int dir, uint64_t address,
			   int flags);

/* Whether a thread has a seccomp filter that init did not give it. */
bool identity_has_own_filter(pid_t tid);

/* Answers a prlimit() that sets a limit by process id. */
void identity_set_limit(const struct notification *notification);

/* link.c: answers the notification, now or from a thread. The arguments are those of linkat(). */
void link_handle(const struct notification *notification, int from_dir, uint64_t from, int to_dir,
		 uint64_t to, unsigned int flags);

/*
 * hold.c: calls `work` while no other process runs, and returns its result. `spared` is a thread
 * that waits for us. One that a debugger has, or that forbids tracing, runs on. Not for the loop.
 */
int hold_others(pid_t spared, int (*work)(void *arg), void *arg);

/* waitpid() for any child. During a hold it gives 0, and a SIGCHLD follows. */
pid_t hold_waitpid(int *status, int options);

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

/* As the unused sixth argument of renameat2() or linkat(), it keeps init from hearing of the call.
 */
#define CALL_UNFILTERED 0x72626c64U

int rename_unfiltered(int from, const char *source, int to, const char *target, unsigned int flags);

#define COPY_UP_NAME_MAX 32

/* If `dir` is a writable folder of an overlay: chooses a spare name, and waits for our turn. */
MUST_CHECK bool copy_up_begin(int dir, char temp_name[static COPY_UP_NAME_MAX]);
void copy_up_end(void);

/* Whether a file is known to be in the upper layer. */
bool copy_up_is_done(int dir, const char *path);

/* Copies up the data of a regular file, which is slow, so that it need not be done in a hold. */
void copy_up_file(int dir, const char *name, const struct stat *st);

/* Notes the time: a folder made after this is in the upper layer alone. */
void copy_up_init(void);

/* False for what is not a folder, and for most folders that can be renamed as they are. */
bool copy_up_may_be_needed(int dir, const char *path);

/*
 * Copies up a folder and those in it. If it replaced any, it returns the folder's path, to be
 * freed. Names, contents, modes and times are the same afterwards, even if it fails half-way. No
 * other process sees it half done.
 */
MUST_CHECK char *copy_up_tree(int dir, const char *name, pid_t caller);

/* Before init exits: waits for the current folder to be finished, and cancels the rest. */
void copy_up_stop(void);

/* reopen.c: during a hold, moves working directories and descriptors to the new folders in `top`.
 */
void reopen_in_held(const char *top);

/* The same for a caller, after the hold. True if it was told to make its call again. */
MUST_CHECK bool reopen_in_caller(const struct notification *notification, const char *top);
