/* A job's first process, from fork() until it executes the command. */
#pragma once

#include <linux/filter.h>
#include <stdbool.h>

#include "base/buf.h"
#include "base/strv.h"
#include "protocol/init.h"

/*
 * Shared with init until the command is executed. A failure is stored rather than sent, since the
 * filter may already forbid sending.
 */
struct failure {
	enum job_stage stage;
	int error;
};

struct process {
	uint32_t job;
	struct strv argv, env, overrides;
	char *directory, *user, *operation; /* each may be NULL */
	int streams[3];			    /* -1 for /dev/null */
	enum job_terminal terminal;	    /* which is then the first stream */
	const struct sock_fprog *filter;
	struct failure *failure;
};

/* Fills in what a list of JOB_ entries says. */
void process_parse(struct process *process, const struct buf *description);
void process_free(struct process *process);

/* Whether process_exec() is safe in a child that shares init's memory and has the filter. */
bool process_can_share_memory(const struct process *process);

/* In the child. `filtered` says that it has inherited the filter. */
_Noreturn void process_exec(struct process *process, bool filtered);
