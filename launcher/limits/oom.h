/* limits.on_memory = kill: a process dies in place of the run, and the record says so. */
#pragma once

#include "launcher/core/supervisor.h"

struct oom {
	uint64_t kills;
	int victim; /* a pidfd of the last process that we killed, or -1 */
	uint64_t killed_ms;
};

/* Records what the kernel has killed since the last call. `total` is its own count. */
void oom_see_kills(struct oom *oom, struct supervisor *s, uint64_t total);

/*
 * For a sandbox that a sample found over its limit: kills its largest process, unless the last one
 * is still giving its memory back. False if this runtime cannot tell its processes apart.
 */
MUST_CHECK bool oom_kill_largest(struct oom *oom, struct supervisor *s);
