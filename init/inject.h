/*
 * Makes a held thread run system calls of ours, since nothing else can change its working
 * directory. Only the tracer of hold_others() may call these. On machines other than x86-64,
 * inject_begin() always fails.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>
#include <sys/user.h>

#include "base/cleanup.h"

struct injection {
	pid_t tid;
	struct user_regs_struct registers; /* as they were */
	uint64_t blocked;		   /* its signal mask, as it was */
	uint64_t instruction;		   /* the address of one that makes a system call */
	long scratch;			   /* PATH_MAX bytes of its memory, or a negative errno */
};

/* Waits until a thread that we have interrupted stops. False if it dies instead. */
MUST_CHECK bool inject_wait(pid_t tid);

/* False, with nothing changed, if the thread is not stopped or might not survive our calls. */
MUST_CHECK bool inject_begin(struct injection *injection, pid_t tid);

/* Each returns what the system call does: a negative errno on failure. */
long inject_call(const struct injection *injection, long number, long a, long b, long c);
long inject_open(const struct injection *injection, const char *path, int flags);

/* Leaves the thread stopped as it was found. A call that it was in will go on. */
void inject_end(const struct injection *injection);
