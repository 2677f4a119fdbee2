/*
 * The processes of this machine, from what ps and ss also read: status, the command line and the
 * list of descriptors. Never the environment, nor memory.
 */
#pragma once

#include <sys/types.h>

#include "base/strv.h"
#include "evidence/runs.h"
#include "policy/decide/addr.h"

struct host_process {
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
struct process_table {
	struct host_process *v; /* by pid */
	size_t n;

	/* Private: those of each network namespace that was met, by inode. */
	struct connection *connections;
	size_t n_connections;
	struct strv networks;
};

void process_table_take(struct process_table *process_table);
void process_table_free(struct process_table *process_table);

/* The id of the caller's run in whose sandbox or router a process is, or NULL. */
const char *process_table_run_of(const struct process_table *process_table,
				 const struct host_process *host_process);

void process_table_read_command(pid_t pid, struct strv *argv);

/* The far ends of its TCP connections, to be freed. */
struct endpoint *process_table_read_peers(struct process_table *process_table, pid_t pid,
					  size_t *n);
