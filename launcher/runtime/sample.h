/* What a sandbox uses, read from its /proc. It stands in where there is no cgroup. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "launcher/core/runtime.h"

/* One process, or the sum of all. */
struct sample {
	uint64_t cpu_ms, tasks; /* as in struct sandbox_usage */
	bool newborn; /* just forked, so perhaps by vfork(), and living in its parent's memory */
};

struct sample sample_take(int proc);
struct sample sample_process(int proc, const char *pid);

/* Where a sandbox keeps memory. */
struct memory_sources {
	pid_t init; /* on the host */
	int proc;
	int tmpfs;	     /* any file on the one that is behind all its scratch folders */
	int segments;	     /* its /proc/sysvipc/shm, or -1 */
	uint64_t tmpfs_base; /* what agentrun itself put there */
};

uint64_t sample_tmpfs(int tmpfs);

/*
 * Bytes that only swap could free. Below `limit`, the answer may count shared pages once for each
 * sharer; to do better costs a walk of every page table.
 */
struct memory_usage sample_memory(const struct memory_sources *sources, uint64_t limit);

/* What a task has mapped, from the text of its `status`, which may be NULL. */
uint64_t sample_resident(const char *status);
bool sample_is_memfd(int fd);

/* False if no process but init is left, or the largest has just exited. */
MUST_CHECK bool sample_kill_largest(pid_t init, struct killed_process *out);
