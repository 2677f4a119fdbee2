/* For attestation: checks the built root against the kernel's mount table, and lists its paths. */
#pragma once

#include <sys/types.h>

#include "overlay/mount/root.h"

/*
 * After root_enter() in process `pid`: fails unless each planned mount is there, and no mount
 * allows more than was planned. Returns how many there are.
 */
MUST_CHECK int root_inspect(const struct root *root, pid_t pid, struct error *err);

/* Paths inside: what the policy brought in, and the system's own folders within those. */
void root_list_data(const struct root *root, struct strv *data, struct strv *system);

/* Paths on the host: the device files that `files.write` brought in. */
void root_list_devices(const struct root *root, struct strv *devices);
