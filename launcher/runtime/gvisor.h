/* sandbox.kernel = gvisor: runsc inside the namespaces. init/gvisor.h describes the inside. */
#pragma once

#include "launcher/core/plan.h"
#include "launcher/core/runtime.h"

static inline bool gvisor_is_wanted(const struct policy *policy)
{
	return policy->sandbox.kernel == SANDBOX_KERNEL_GVISOR;
}

/* Refuses what gVisor cannot give, finds runsc, and loads its seccomp profile. */
MUST_CHECK int gvisor_prepare(struct launch_plan *plan, struct error *err);

/* Once the root is planned: refuses a mount that gVisor's own /dev, /proc or /sys would cover. */
MUST_CHECK int gvisor_check_mounts(const struct launch_plan *plan, struct error *err);

const struct runtime *gvisor_runtime(void);

/* The path is to be freed. */
MUST_CHECK int gvisor_find_runsc(char **out, struct error *err);
