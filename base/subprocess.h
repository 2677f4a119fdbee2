/*
 * Starting and reaping child processes. Nothing here allocates or ends the caller.
 * A function that returns a pid returns a negative errno on failure.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "base/error.h"

#define SUBPROCESS_FDS_MAX 16
#define DEV_NULL (-2) /* in `fds`; it is not -1, so that a failed open() stays an error */

struct subprocess {
	/* The child has fds[i] as its descriptor i, and no others. With none, it has ours. */
	int fds[SUBPROCESS_FDS_MAX], n_fds;
	const char *dir;  /* NULL: our working directory */
	int death_signal; /* the child gets it when the calling thread ends; 0 for none */
	bool new_session;

	/* The rest is for subprocess_start() only. */
	char *const *argv;
	const char *program; /* NULL: argv[0]; PATH is searched if it has no slash */
	char *const *env;    /* NULL: our environment */
	bool keep_fds;	     /* it also gets what we inherited, so that /dev/fd/N can be opened */
	bool keep_ignored;   /* signals that we ignore, as under nohup, stay ignored */
};

/* Sets `fds` and `n_fds` in an initializer: { .argv = argv, SUBPROCESS_FDS(DEV_NULL, out, 2) } */
#define SUBPROCESS_FDS(...)                                                                        \
	.fds = { __VA_ARGS__ }, .n_fds = sizeof((int[]){ __VA_ARGS__ }) / sizeof(int)

/*
 * Executes a program with no signal blocked. It returns once the program runs, so a program that
 * cannot be executed is an error here. It is safe with threads, and copies none of our memory.
 */
MUST_CHECK pid_t subprocess_start(const struct subprocess *how, struct error *err);

/* Like fork(), for a child that runs our own code. One that cannot be set up exits with 125. */
MUST_CHECK pid_t subprocess_fork(const struct subprocess *how, struct error *err);

/*
 * Like fork(), with the flags and exit signal of clone(2); it sets errno too. The caller must have
 * no other thread, because no fork handler runs.
 */
MUST_CHECK pid_t subprocess_clone(unsigned long flags);

/* Like strerror(), for a process or thread that could not be made: it says what EAGAIN means. */
const char *subprocess_strerror(int code);

/* Waits for a child and returns its wait status, or a negative errno. */
int subprocess_wait(pid_t pid);

/* Sends SIGKILL, and then does the same. */
int subprocess_kill(pid_t pid);

/*
 * For a child about to exec: puts fds[i] at descriptor i, inheritable, and makes every other
 * descriptor close-on-exec. Overwrites `fds`. *keep, unless NULL, is moved out of the way.
 */
MUST_CHECK int arrange_fds(int *fds, int count, int *keep);
