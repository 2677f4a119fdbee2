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
	bool hides_secrets;	 /* from its jobs, in whose variables a client may have put one */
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

/* job.c: jobs, for the rest of the library and for agentrun's own commands. */
struct agentrun_job {
	struct agentrun_sandbox *sandbox;
	int connection;
	int streams[3];	  /* our ends. A terminal's master is there twice, as two descriptors */
	int input_reader; /* kept open, so that writing to the job never raises SIGPIPE */
	bool terminal;
	bool reusable; /* no late refusal can arrive on the connection */
	bool over;
	json_t *result;
	int failure; /* if it is over with no result */
	struct error why;
};

/* With an `operation` of docs/library.md, the command's `argv` holds its arguments. */
MUST_CHECK int job_begin(struct agentrun_sandbox *sandbox, const struct agentrun_command *command,
			 const char *operation, struct agentrun_job **job, struct error *err);

/* As agentrun_job_signal(). With `leader`, any signal but SIGKILL goes to one process. */
int job_send_signal(struct agentrun_job *job, int signal, bool leader, struct error *err);

/* The most that a job which has ended can have left unread in one of its streams. */
size_t job_backlog_max(int stream);

/* As agentrun_exec(). An operation is killed once it has more output than can be kept. */
MUST_CHECK int job_collect(struct agentrun_sandbox *sandbox, const struct agentrun_command *command,
			   const char *operation, struct agentrun_result *result,
			   struct error *err);

/* files.c: copying, with the choices that only `agentrun cp` offers. */
struct copy_request {
	bool inward;
	const char *host_path; /* NULL: standard input or output, as the contents of one file */
	const char *path;
	const char *user; /* or NULL */
};

MUST_CHECK int files_copy(struct agentrun_sandbox *sandbox, const struct copy_request *request,
			  struct error *err);
