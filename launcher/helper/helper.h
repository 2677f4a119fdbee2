/*
 * agentrun-helper does the supervisor's work on the agent's files and processes. It is a program
 * of its own so that it has neither the signing key nor any secret in its memory or environment.
 *
 * `disk INIT LIMIT PATH...` adds up what the agent has written below the paths. It sends a byte
 * when it has started, and exits with a verdict when that is too much or its channel ends. Unless
 * it is root, it enters INIT's user namespace, where no file mode keeps it out.
 *
 * `freeze INIT` holds every task of the sandbox but init in a ptrace stop, which only SIGKILL ends
 * and which needs no cgroup. It sends a report, and lets them go when it gets a byte. If it dies,
 * so do they. The owner of a user namespace may trace even tasks that are not dumpable.
 */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"
#include "base/strv.h"

enum { HELPER_CHANNEL_FD = 3, HELPER_PROC_FD };
/* DISK_INCOMPLETE is within the limit, but some process did not show its open files. */
enum disk_verdict { DISK_WITHIN, DISK_OVER, DISK_INCOMPLETE, DISK_FAILED };

struct freezer_report {
	int32_t error; /* an errno, or 0 when all tasks stand still */
	uint32_t tasks;
};

/* `proc` is the sandbox's /proc. Returns the pid, and our end of the channel in *channel. */
MUST_CHECK pid_t helper_start(char *const *argv, int proc, int *channel, struct error *err);

/* The few variables that our own programs need in order to load. Never NULL. */
char *const *helper_environment(struct strv *env);

/* Inside the program. Each returns its exit status. */
int disk_meter_main(pid_t init, uint64_t limit, char *const *paths);
int freezer_main(pid_t init);
