/* What a caller asks of a launch. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <sys/types.h>

#include "policy/parse/flags.h"

/* What a launch is given when it repeats a run. */
struct replay_request {
	struct policy *policy;
	const json_t *recipe; /* one that original.h has checked */
	const char *of;	      /* the id of a run here; NULL for a bundle's */
	const int *files;     /* the recording to answer from; NULL for the real network */
	bool same_streams;    /* no terminal, and the outputs joined as they were */
	int reply;	      /* gets the new run's id, before the sandbox is built */
};

/* What a launch is given when it forks a live run. */
struct fork_request {
	const char *parent, *parent_dir;
	struct policy *policy;
	int hold; /* a socket that stays silent for as long as the parent's processes are held */
};

struct launch_options {
	struct policy_flags policy;
	char **command;				     /* may be empty, if detached */
	const char *name, *group, *result_file;	     /* each may be NULL */
	const char *from;			     /* the run to continue from, or NULL */
	const struct replay_request *replay_request; /* in place of `policy`; or NULL */
	const struct fork_request *fork;	     /* likewise */
	bool remove, keep_caches, record, quiet, detached;
	json_t **attestation; /* unless NULL, the run only attests, and leaves a reference here */
};

struct detach_options {
	pid_t tie; /* the process whose end stops the sandbox, or 0 */
	bool json;
};
