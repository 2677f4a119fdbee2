/*
 * The fast path for starting a job. Installing a seccomp filter makes the kernel compile it, which
 * takes about as long as running a small command, and fork() copies page tables only to drop them.
 * So one thread of init, made for the first job that can use it, installs the filter once and
 * starts children that inherit it and share init's memory. Only that thread waits for them to
 * execute.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <sys/types.h>

#include "init/process.h"

/*
 * False if the thread is busy or cannot be created. Otherwise it takes process->streams, and *pid
 * goes from 0 to the child's pid before the child runs; or to -1, followed by a SIGCHLD. Both
 * `process` and `pid` must last until that child has been reaped.
 */
bool fork_server_start(struct process *process, _Atomic pid_t *pid);
