/*
 * Which job a process descends from. Process groups, sessions and parents all change when a
 * program daemonizes, and a cgroup is seldom available. So a job is marked with a hard RLIMIT_LOCKS
 * of its own: it is inherited, cannot be raised, and has not been enforced since Linux 2.4.
 */
#pragma once

#include <stdint.h>

#include "base/cleanup.h"

/* In a job's first process. Returns -1, with errno, on failure. */
MUST_CHECK int job_marker_set(uint32_t job);

/* In init: SIGKILL to every process that has the job's limit. */
void job_marker_kill(uint32_t job);
