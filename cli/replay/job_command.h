/* A recorded job as a command for the library, and a shell in its place. */
#pragma once

#include "cli/replay/steps.h"
#include "include/agentrun.h"
#include "policy/policy.h"

/* Starts as { 0 }. The other members hold what `command` points to. */
struct job_command {
	struct agentrun_command command;
	json_t *fields; /* of its `exec` step */
	struct strv argv, env, cwd, user;
};

/* A variable that the replay's `policy` passes or sets wins over the job's own. */
void job_command_load(struct job_command *c, const struct steps *steps, size_t job,
		      const struct policy *policy);
void job_command_free(struct job_command *c);
#define AUTO_JOB_COMMAND __attribute__((cleanup(job_command_free)))

/*
 * Runs `shell` in the live run `id`, on our own streams, and returns its exit status. It has the
 * job's user, folder and variables; past the last job, the sandbox's.
 */
MUST_CHECK int job_command_shell(const struct steps *steps, size_t job, const struct policy *policy,
				 const char *id, char **shell, struct error *err);
