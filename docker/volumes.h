/* Volumes, each as inspect shows it. A container's mounts are in its notes, likewise. */
#pragma once

#include "docker/container.h"

#define VOLUME_ANONYMOUS "com.docker.volume.anonymous" /* a label */

/* Finds the volume or makes it; with no name, an anonymous one. `options` may be NULL. Borrowed. */
MUST_CHECK int volume_get(const char *name, const json_t *labels, const char *driver,
			  const json_t *options, json_t **volume, struct error *err);

/* Removes it if it is anonymous, and no container but `c` has it. Waits. */
void volume_abandon(const char *name, const struct container *c);

/* A new array of all, with their UsageData. Waits. */
json_t *volumes_usage(void);
