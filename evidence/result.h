/* result.json: how a run ended. */
#pragma once

#include <jansson.h>
#include <stdint.h>
#include <time.h>

#include "base/error.h"
#include "evidence/record.h"
#include "evidence/runs.h"
#include "evidence/signature.h"
#include "policy/decide/boundary.h"
#include "protocol/run.h"

enum outcome {
	OUTCOME_ERROR, /* first, so that a result nobody filled in is no success */
	OUTCOME_EXITED,
	OUTCOME_SIGNALED,
	OUTCOME_ABORTED,
	OUTCOME_STOPPED,
};

/* Every pointer may be NULL. The const ones are borrowed, and result_free() frees the rest. */
struct result {
	const char *run; /* NULL if the launch failed before it had an id */
	enum outcome outcome;
	const char *reason;  /* for an abort, the key that fired: "wall", "tripwire"... */
	const char *message; /* for people: the error, or what the limit was */
	int exit_code;	     /* the agent's; with OUTCOME_ERROR, 126 or 127 if exec failed */
	int signal;	     /* the one that ended the agent or stopped the run, or 0 */
	const char *egress_hash;
	uint64_t denials;
	struct timespec started, ended; /* CLOCK_REALTIME */
	uint64_t wall_ms;
	uint64_t cpu_ms;
	uint64_t max_rss_bytes;
	uint64_t bytes_sent, bytes_received;
	struct record_head record; /* record_head() after the last flush */
	struct signer *signer;	   /* signs the run's own result.json */
	json_t *limits;		   /* {"wall": {"limit_ms": 1000, "enforced_by": "timer"}, ...} */
	struct error message_text; /* where result_set_outcome() keeps `message` */

	/* These are written only once they apply. */
	bool unguarded;		    /* with egress_hash: a model's API is reached with no guard */
	const char *users, *kernel; /* as in the policy's [sandbox] */
	const char *parent;	    /* the run that this one is a fork of */
	char from[RUN_ID_LEN + 1];  /* the run that this one continues */
	json_t *phases;		    /* each change of policy */
	bool widened;		    /* with phases */
	char *identity;		    /* the SPIFFE ID; the next three go with it */
	const char *owner;
	enum boundary_class class; /* the loosest that the run has had */
	bool attested, quarantined;
	json_t *usage; /* tokens, by kind */
	struct result_recording {
		bool made, terminal, joined;
		json_t *unreplayable, *sha256;
	} recording;
	struct result_changes {
		bool counted;
		uint64_t added, modified, deleted;
		bool live; /* they are on the host already */
	} changes;
};

/* Replaces the outcome. `reason` must be a literal or NULL; `message` is copied. */
void result_set_outcome(struct result *result, enum outcome outcome, const char *reason,
			const char *message);
void result_free(struct result *result);

/* Copies owner, identity, class and attested from a result's JSON, which may be NULL. */
void result_add_inventory(json_t *to, const json_t *from);

const char *outcome_name(enum outcome outcome);

/* The status that agentrun exits with. */
int result_exit_status(const struct result *result);

/* A new object: the contents of result.json. */
json_t *result_to_json(const struct result *result);

/* Where --result goes. */
struct result_copy;

/*
 * Call before the launch. It refuses a place that cannot be written while nothing is lost yet,
 * pins the directory against an agent that could swap it for a link, and removes an older file,
 * which would otherwise pass for the result of a run that crashed.
 */
MUST_CHECK int result_copy_open(struct result_copy **copy, const char *path, struct error *err);

/* Whole or not at all. */
MUST_CHECK int result_copy_write(const struct result_copy *to, const json_t *object,
				 struct error *err);

/* Takes NULL. */
void result_copy_close(struct result_copy *copy);

/*
 * Writes the run's result.json and the copy, each whole or not at all; either may be NULL. If one
 * fails, the other says OUTCOME_ERROR, and the caller should exit with STATUS_FAILED.
 */
MUST_CHECK int result_write(const struct result *result, const struct run *run,
			    const struct result_copy *copy, struct error *err);
