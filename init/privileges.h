/*
 * Who a thread of init is. With many users, init holds CAPS_INIT, and gives up what is not theirs
 * before it runs a job or acts for one. Each function returns -1, with errno, on failure.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/cleanup.h"

/* Once, before any thread or job, if the sandbox has many users. */
MUST_CHECK int privileges_init_many(void);
bool privileges_many(void);

/* Leaves the calling thread these capabilities, and none to inherit. */
MUST_CHECK int privileges_keep(uint32_t capabilities);

/* Gives the calling thread, for good, the rights over files that the thread `tid` has. */
MUST_CHECK int privileges_act_as(pid_t tid);
