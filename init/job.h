/* The processes that init starts. */
#pragma once

#include <linux/filter.h>
#include <stdbool.h>
#include <sys/types.h>

#include "base/buf.h"
#include "protocol/init.h"

struct job_request {
	const struct init_start *start;
	const struct buf *description; /* a list of JOB_ entries */
	int streams[3];		       /* -1 for /dev/null */
	const struct sock_fprog *filter;
};

/*
 * Starts a job in a process group of its own. Takes the streams, even on failure. With
 * START_CONFIRM it returns 1 if the command has been executed.
 */
MUST_CHECK int job_start(const struct job_request *request);

/* Once the job has ended, only SCOPE_TREE reaches what it left behind. */
void job_signal(uint32_t id, int signal, enum signal_scope scope);

/* Returns once every job that was started has a process, or has failed to get one. */
void job_wait_for_pids(void);

/* The pid of a job's first process, or -1. */
pid_t job_leader(uint32_t id);

/* Whether `pid` leads a job, and which. The pid of a job that never got a process is -1. */
bool job_of(pid_t pid, uint32_t *id);

/* Forgets a job whose leader has been reaped, and says how it went. */
struct init_ended job_end(uint32_t id, int status);
