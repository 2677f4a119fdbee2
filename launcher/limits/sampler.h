/* Decides when memory and processes are sampled, where no cgroup holds them. */
#pragma once

#include "launcher/core/supervisor.h"

#define SAMPLER_AGAIN 0 /* as soon as may be, even if the sandbox is idle */
#define SAMPLER_STOP UINT64_MAX

struct sampler;

/* Takes a sample. Returns the most milliseconds that may pass until the next, or SAMPLER_STOP. */
typedef uint64_t sampler_take(void *arg);

struct sampler *sampler_start(struct supervisor *s, sampler_take *take, void *arg);

/* Something has happened that may end the sandbox's idleness. Both take NULL. */
void sampler_wake(struct sampler *sampler);
void sampler_free(struct sampler *sampler);
