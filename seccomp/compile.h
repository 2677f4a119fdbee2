/* Turns parsed rules into a filter. Only agentrun-seccomp links this, and with it libseccomp. */
#pragma once

#include "base/cleanup.h"
#include "base/error.h"
#include "seccomp/rules.h"

/*
 * Writes the filter for `arch` (SCMP_ARCH_...) to fd, in the format of trailer.h. A call through
 * any other ABI (i386, x32, 32-bit Arm) kills the process.
 */
MUST_CHECK int compile_rules(const struct rules *rules, uint32_t arch, int fd, struct error *err);
