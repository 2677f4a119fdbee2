/* The run that is to be repeated or exported: one in the state directory, or a bundle's. */
#pragma once

#include "evidence/recording.h"
#include "evidence/runs.h"
#include "policy/parse/flags.h"
#include "store/snapshot.h"

struct original {
	struct run run;	  /* not open, for a bundle */
	bool from_bundle; /* somebody else wrote its recipe and policy */
	json_t *recipe;
	struct policy *policy;
	json_t *summary;	    /* from run_summary_of(); NULL if the run crashed */
	int files[RECORDING_FILES]; /* empty ones, if it was not recorded */
	struct snapshot *trees;	    /* held open, so that gc leaves them */
	size_t n_trees;
};

void original_init(struct original *o);
void original_close(struct original *o);
#define AUTO_ORIGINAL __attribute__((cleanup(original_close)))

/* @what is a RUN. If it is itself a replay, this opens the run that it replayed. */
MUST_CHECK int original_open(struct original *o, const struct state *state, const char *what,
			     struct error *err);

/* Fails unless each field of the recipe that a launch uses has the right type. */
MUST_CHECK int original_check_recipe(const json_t *recipe, struct error *err);

/* Opens the files of the recording in @dir, following no symlink. */
MUST_CHECK int original_open_recording(struct original *o, int dir, struct error *err);

static inline bool original_is_recorded(const struct original *o)
{
	return json_is_true(json_object_get(o->recipe, "recorded"));
}

/* The entry of the recipe's `mounts` that is the workspace, or NULL. */
json_t *original_workspace(const struct original *o);

/* original_policy.c: the finished policy of a replay. @flags are those of whoever asked for it. */
MUST_CHECK int original_policy(const struct original *o, bool live,
			       const struct policy_flags *flags, struct policy **out,
			       struct error *err);

/* The policy's text with only the keys that a bundle may set; to be freed. */
MUST_CHECK int original_portable_policy(const struct original *o, char **out, struct error *err);
