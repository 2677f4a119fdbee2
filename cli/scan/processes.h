/*
 * The processes of this machine, from what ps and ss also read: status, the command line and the
 * list of descriptors. Never the environment, nor memory.
 */
#pragma once

#include <sys/types.h>

#include "base/strv.h"
#include "evidence/runs.h"
#include "policy/decide/addr.h"

struct resident {
	pid_t pid, parent;
	uid_t uid;
	bool contained;		  /* in a pid namespace below ours */
	char run[RUN_ID_LEN + 1]; /* the live run that it supervises, or "" */
};

struct connection {
	uint64_t inode;
	struct endpoint peer;
};

/* Starts as { 0 }. */
struct census {
	struct resident *v; /* by pid */
	size_t n;

	/* Private: those of each network namespace that was met, by inode. */
	struct connection *connections;
	size_t n_connections;
	struct strv networks;
};

void census_take(struct census *census);
void census_free(struct census *census);

/* The id of the caller's run in whose sandbox or router a process is, or NULL. */
const char *census_run_of(const struct census *census, const struct resident *resident);

void census_read_command(pid_t pid, struct strv *argv);

/* The far ends of its TCP connections, to be freed. */
struct endpoint *census_read_peers(struct census *census, pid_t pid, size_t *n);
