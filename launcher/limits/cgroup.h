/*
 * A run's own cgroup, on machines that delegate part of the version 2 tree to the caller.
 *
 *	HOME/			has no process, so that it can hand controllers down
 *	  agentrun-callers/	those that were in HOME
 *	  agentrun-ID/		the limits
 *	    sandbox/		init and all that it starts
 *
 * The files are the caller's, and so the agent's. But an agent that may make namespaces can mount
 * only the cgroup that it is in, and the limits are one above that.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/cleanup.h"

enum cgroup_controller { CGROUP_MEMORY, CGROUP_PIDS, CGROUP_CONTROLLERS };

struct cgroup;

/* The folder of the caller's cgroup, to be freed. NULL if no version 2 tree shows it. */
MUST_CHECK char *cgroup_own_path(void);

/* HOME above, to be freed: $AGENTRUN_CGROUP, else the caller's cgroup. NULL if there is none. */
MUST_CHECK char *cgroup_home_path(void);

/* Whether the cgroup at `path` has been given this controller. */
bool cgroup_offers(const char *path, enum cgroup_controller controller);

struct cgroup_request {
	const char *run_id;
	pid_t init, router;
	uint64_t max[CGROUP_CONTROLLERS]; /* bytes and tasks; UINT64_MAX for no limit */
	bool kill_one; /* when memory runs out, the largest process dies, and not all */
};

/* Makes the run's cgroup, with what limits it can, and moves init in. NULL if not permitted. */
struct cgroup *cgroup_create(const struct cgroup_request *request);

/* Whether the kernel holds this limit, and whether the sandbox has run into it. Both take NULL. */
bool cgroup_enforces(const struct cgroup *cgroup, enum cgroup_controller controller);
bool cgroup_was_hit(const struct cgroup *cgroup, enum cgroup_controller controller);

/* How many processes the kernel has killed for lack of memory. Takes NULL. */
uint64_t cgroup_oom_kills(const struct cgroup *cgroup);

/* Readable when those counts may have changed, until they are read. -1 without limits. */
int cgroup_events_fd(const struct cgroup *cgroup);

/* The CPU time of every process that is or was in it. */
MUST_CHECK bool cgroup_cpu_ms(const struct cgroup *cgroup, uint64_t *ms);

/* Removes it, once its processes are gone. Takes NULL. */
void cgroup_remove(struct cgroup *cgroup);
