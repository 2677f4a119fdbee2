/*
 * The self-check of every launch: what was built, against what the kernel says is there. Init adds
 * the descriptors and the seccomp filter, in init/self_check.c.
 */
#pragma once

#include "launcher/supervisor.h"

/*
 * Mounts, interfaces and routes. It runs while the builder sheds its rights and becomes init. A
 * failure is left to check_init(): the builder may be dying, and then has the better explanation.
 */
void check_namespaces(struct supervisor *s);

/* Capabilities, once init is ready. It completes launch->check. */
MUST_CHECK int check_init(struct supervisor *s, struct error *err);
