/* The handle of a run, for the rest of the library and for agentrun's own commands. */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>

#include "library/connection.h"

#define IDLE_CONNECTIONS_MAX 16

struct agentrun_sandbox {
	char *id, *path;
	int directory;
	int end;		 /* an idle connection, which becomes readable when the run ends */
	bool was_live;		 /* when the handle was made */
	struct program *program; /* NULL in agentrun itself */

	pthread_mutex_t lock; /* for what follows */
	int idle[IDLE_CONNECTIONS_MAX];
	size_t n_idle;
	json_t *result;
	FILE *record;
	int watcher;
};

MUST_CHECK int sandbox_attach(const char *id, const char *path, struct agentrun_sandbox **out,
			      struct error *err);

/* Returns a connection with nothing under way. Give it back only in the same state. */
MUST_CHECK int sandbox_borrow(struct agentrun_sandbox *sandbox, struct error *err);
void sandbox_give_back(struct agentrun_sandbox *sandbox, int *fd);

/* One request, whose reference it takes, and its answer; `fd` goes with it unless negative. */
MUST_CHECK int sandbox_ask(struct agentrun_sandbox *sandbox, json_t *request, int fd,
			   int timeout_ms, json_t **answer, struct error *err);
