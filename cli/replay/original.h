/* The run that is to be repeated or exported: one in the state directory, or a bundle's. */
#pragma once

#include "cli/replay/steps.h"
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
	struct steps steps;
	struct policy **phases; /* the policy of each `policy` step */
	size_t n_phases;
};

void original_init(struct original *o);
void original_close(struct original *o);
#define AUTO_ORIGINAL __attribute__((cleanup(original_close)))

/* @what is a RUN. If it is itself a replay, this opens the run that it replayed. */
MUST_CHECK int original_open(struct original *o, const struct state *state, const char *what,
			     struct error *err);

/* Fails unless each field of the recipe that a launch uses has the right type. */
MUST_CHECK int original_check_recipe(const json_t *recipe, struct error *err);

/* Opens the recording and the phases in @dir, following no symlink. */
MUST_CHECK int original_open_recording(struct original *o, int dir, struct error *err);

static inline bool original_is_recorded(const struct original *o)
{
	return json_is_true(json_object_get(o->recipe, "recorded"));
}

static inline bool original_has_command(const struct original *o)
{
	return json_array_size(json_object_get(o->recipe, "command")) > 0;
}

/* A borrowed view, with the policy of a later phase. Those are numbered from 1. */
static inline struct original original_in_phase(const struct original *o, size_t number)
{
	struct original view = *o;

	view.policy = o->phases[number - 1];
	return view;
}

/* The names of the variables, the run's or a job's, whose values were not kept. */
void original_list_withheld(const struct original *o, struct strv *names);

/* The entry of the recipe's `mounts` that is the workspace, or NULL. */
json_t *original_workspace(const struct original *o);

/* original_policy.c: the finished policy of a replay. @flags are those of whoever asked for it. */
MUST_CHECK int original_policy(const struct original *o, bool live,
			       const struct policy_flags *flags, struct policy **out,
			       struct error *err);

/* The policy's text with only the keys that a bundle may set; to be freed. */
MUST_CHECK int original_portable_policy(const struct original *o, char **out, struct error *err);
