/* A sandbox's tasks by their ids on the host, which ptrace() and pidfd_open() need. */
#pragma once

#include <sys/types.h>

#include "base/error.h"

/* For a process's first thread, which comes first, `tid` equals `pid`. */
typedef void task_visitor(pid_t pid, pid_t tid, void *arg);

/*
 * Visits every task of `top` and of its descendants, each before its children are listed. A process
 * can be missed while its parent or a sibling exits.
 */
void process_tree_walk(pid_t top, task_visitor *visit, void *arg);

/* Fails if this kernel does not list children, so that a walk would find nothing. */
MUST_CHECK int process_tree_check(struct error *err);

/* A task's file in /proc, to be freed; NULL if it cannot be read. */
MUST_CHECK char *process_tree_read(pid_t pid, pid_t tid, const char *file);
