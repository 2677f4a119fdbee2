/* The built root, as the kernel lists it and as attestation is to look through it. */
#pragma once

#include <sys/types.h>

#include "overlay/mount/root.h"

/*
 * After root_enter() in process `pid`: fails unless each planned mount is there, and each that is
 * there is as closed as was planned. Returns how many there are.
 */
MUST_CHECK int root_inspect(const struct root *root, pid_t pid, struct error *err);

/* Paths inside: what the policy brought in, and the system's own folders within those. */
void root_list_data(const struct root *root, struct strv *data, struct strv *system);
