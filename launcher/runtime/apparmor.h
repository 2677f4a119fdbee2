/* The builder's part in configs/apparmor/agentrun. */
#pragma once

#include "base/error.h"

/*
 * Under that profile, moves the caller and the next program that it executes to agentrun-init,
 * whose children get no user namespaces. Call it before no_new_privs is set, with /proc in reach.
 */
MUST_CHECK int apparmor_enter_init(struct error *err);
