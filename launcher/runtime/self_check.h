/*
 * The self-check of every launch: what was built, against what the kernel says is there. Init adds
 * the descriptors and the seccomp filter, in init/self_check.c.
 */
#pragma once

#include "launcher/core/supervisor.h"

/*
 * Mounts, interfaces and routes. It runs while the builder sheds its rights and becomes init. A
 * failure is left to check_init(): the builder may be dying, and then has the better explanation.
 */
void check_namespaces(const struct launch_plan *plan, struct sandbox *sandbox);

/* Capabilities, once init is ready. It completes sandbox->check. */
MUST_CHECK int check_init(const struct launch_plan *plan, struct sandbox *sandbox,
			  struct error *err);
