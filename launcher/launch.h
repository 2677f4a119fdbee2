/* One run, from the command line to its result. */
#pragma once

#include <stdbool.h>

#include "base/account.h"
#include "base/strv.h"
#include "evidence/record.h"
#include "evidence/result.h"
#include "evidence/runs.h"
#include "launcher/links/router_start.h"
#include "launcher/summary.h"
#include "overlay/mount/root.h"
#include "policy/parse/flags.h"
#include "seccomp/profile.h"

struct launch_options {
	struct policy_flags policy;
	char **command;				/* may be empty, if detached */
	const char *name, *group, *result_file; /* each may be NULL */
	const char *from;			/* the run to continue from, or NULL */
	const struct replay_request
		*replay_request; /* a run to repeat, in place of `policy`; or NULL */
	bool remove, keep_caches, record;
	bool quiet;
	bool detached;	      /* see detach.h */
	json_t **attestation; /* unless NULL, the run only attests, and leaves a reference here */
};

/* What is settled before the sandbox is built, and how it all ended. */
struct launch {
	const struct launch_options *options;
	struct policy *policy;
	char egress_hash[POLICY_HASH_MAX];
	struct account account;
	struct profile profile;
	struct router_process router;
	struct state state;
	struct run run;
	struct record *record;
	struct root *root;
	struct changes *earlier;
	struct root_changes changes;
	struct strv env;
	struct credentials *credentials;
	struct summary *summary;
	struct result_copy *result_copy;
	struct control *control;
	struct recording *recording; /* NULL unless it records or replays */
	json_t *check, *attestation; /* see check.h and attest.h; NULL until they are made */
	enum boundary_class class;   /* the loosest that it has had */

	struct result result;
	struct error message; /* result.message points here */
	bool blame_machine;   /* set-up failed in a way that the doctor may be able to explain */
};

/* Does all of it, and returns agentrun's exit status. */
int launch(const struct launch_options *options);

/* Queues an event for the record and counts it for the summary. Takes the reference. */
void launch_record(struct launch *launch, json_t *event);

/* Replaces the outcome. `reason` must be a literal, or NULL. */
void launch_set_outcome(struct launch *launch, enum outcome outcome, const char *reason,
			const char *message);
