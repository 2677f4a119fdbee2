/* The [limits] section. */
#pragma once

#include <stdint.h>

#define LIMIT_NONE UINT64_MAX

enum on_memory { ON_MEMORY_ABORT, ON_MEMORY_KILL };

/* Each number is LIMIT_NONE or, `grace_ms` apart, above zero. `grace_ms` is never LIMIT_NONE. */
struct policy_limits {
	uint64_t wall_ms, idle_ms, cpu_time_ms, grace_ms;
	uint64_t denials;			       /* abort when the count reaches this */
	uint64_t memory, disk, output, upload, record; /* bytes */
	uint64_t processes;			       /* threads count too */
	enum on_memory on_memory;
};
