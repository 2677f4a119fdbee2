/* A job's first process, from fork() until it executes the command. */
#pragma once

#include <linux/filter.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/resource.h>
#include <sys/types.h>

#include "base/buf.h"
#include "base/error.h"
#include "base/strv.h"
#include "protocol/init.h"
#include "protocol/probe.h"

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

/* What init and all that it has reaped have used, as its parent would learn from wait4(). */
struct rusage process_total_usage(void);

/* Opens a new pseudo-terminal. The caller closes both ends, even after a failure. */
MUST_CHECK int terminal_open(int *master, int *slave);

/* Whether process_exec() is safe in a child that shares init's memory and has the filter. */
bool process_can_share_memory(const struct process *process);

/* In the child. `filtered` says that it has inherited the filter. */
_Noreturn void process_exec(struct process *process, bool filtered);

/*
 * fork_server.c: the fast path for starting a job. Installing a seccomp filter makes the kernel
 * compile it, which takes about as long as running a small command, and fork() copies page tables
 * only to drop them. So one thread of init, made for the first job that can use it, installs the
 * filter once and starts children that inherit it and share init's memory. Only that thread waits
 * for them to execute.
 */

/*
 * False if the thread is busy or cannot be created. Otherwise it takes process->streams, and *pid
 * goes from 0 to the child's pid before the child runs; or to -1, followed by a SIGCHLD. Both
 * `process` and `pid` must last until that child has been reaped.
 */
bool fork_server_start(struct process *process, _Atomic pid_t *pid);

/*
 * job_marker.c: which job a process descends from. Process groups, sessions and parents all change
 * when a program daemonizes, and a cgroup is seldom available. So a job is marked with a hard
 * RLIMIT_LOCKS of its own: it is inherited, and has not been enforced since Linux 2.4. A seccomp
 * filter keeps the job from changing it. gVisor lets nobody set that limit, so there it is
 * RLIMIT_RSS.
 */

/* In a job's first process; the agent is not marked. Returns -1, with errno, on failure. */
MUST_CHECK int job_marker_set(uint32_t job);
int job_marker_resource(void);
bool job_marker_is_set(pid_t pid);

/* In init: SIGKILL to every process that has the job's limit. */
void job_marker_kill(uint32_t job);

/* probe.c: the job that attestation runs in place of a command. */

/* Writes the findings to standard output. */
int probe_run(const struct strv *arguments);

/*
 * user.c: running a job as another user. Where the sandbox has one uid, the job gets a user
 * namespace in which that uid has another number. Each function returns a negative number, and sets
 * errno, on failure.
 */
struct user {
	bool other; /* if false, the job keeps the agent's ids */
	uid_t uid, outer_uid;
	gid_t gid, outer_gid;
	gid_t *groups; /* with many users */
	size_t n_groups;
};

/*
 * Looks a name or uid up in /etc/passwd (else ENOENT), and sets HOME, USER and LOGNAME. With many
 * users, a uid need not be listed, and ":GROUP" may follow.
 */
MUST_CHECK int user_find(const char *name, struct user *user, struct strv *env);

/* Before the seccomp filter, which forbids it. */
MUST_CHECK int user_unshare(const struct user *user);

/* In a new user namespace: makes `uid` and `gid` the names of the outer ones. */
MUST_CHECK int user_write_maps(const struct user *user);

/*
 * For every job, after the filter is on and init's descriptors are closed: the maps can only be
 * written by a process that the agent could trace. Leaves no capability that is not the user's.
 */
MUST_CHECK int user_switch(const struct user *user);

/* self_check.c: the parts of a launch's self-check that only a process inside can make. */

/* Fails if init has inherited any descriptor but the first `count`. */
MUST_CHECK int self_check_descriptors(int count, struct error *err);

/* Installs the filter, and fails with errno set unless the kernel then counts one more. */
MUST_CHECK int self_check_install_filter(const struct sock_fprog *filter);
