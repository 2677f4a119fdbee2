/* A container's mount, as flags of its run. */
#pragma once

#include "docker/engine.h"

/* `path` is a real one. A policy's file in a writable folder stays read-only. */
void mount_flags_add(const char *path, const char *target, bool writable, struct strv *flags);

/* For a bind, a relative `hide` counts from it and from our working directory. */
void mount_flags_hide(const char *path, struct strv *flags);
