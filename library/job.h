/* Jobs, for the rest of the library and for agentrun's own commands. */
#pragma once

#include "library/sandbox.h"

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

/* With an `operation` of docs/control.md, the command's `argv` holds its arguments. */
MUST_CHECK int job_begin(struct agentrun_sandbox *sandbox, const struct agentrun_command *command,
			 const char *operation, struct agentrun_job **job, struct error *err);

/* The most that a job which has ended can have left unread in one of its streams. */
size_t job_backlog_max(int stream);

/* As agentrun_exec(). An operation is killed once it has more output than can be kept. */
MUST_CHECK int job_collect(struct agentrun_sandbox *sandbox, const struct agentrun_command *command,
			   const char *operation, struct agentrun_result *result,
			   struct error *err);
