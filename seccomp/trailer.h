/*
 * A compiled profile is a plain array of struct sock_filter that any loader can hand to the kernel.
 * Its last instruction is never reached: a "kill" whose 16 spare bits hold the format's version
 * and what the launcher must know about the profile.
 */
#pragma once

#include <linux/filter.h>
#include <linux/seccomp.h>

#define TRAILER_CODE (BPF_RET | BPF_K)
#define TRAILER_VERSION (SECCOMP_RET_KILL_PROCESS | 0x0100U)
#define TRAILER_FLAGS 0x00ffU
#define TRAILER_PERMITS_MOUNTS 0x0001U
