/* The files that start a run again, and the digests by which its signed result vouches for them. */
#pragma once

#include <jansson.h>

#include "evidence/runs.h"

#define RECIPE_FORMAT 1
#define RECIPE_NAME "recipe.json"
#define RECORDING_NAME "recording"

/* These two exist only if the run had a job or a later phase. */
#define JOB_STEPS_FORMAT 1
#define JOB_STEPS_PATH RECORDING_NAME "/jobs.jsonl"
#define JOB_DATA_PATH RECORDING_NAME "/jobs.data"

/* The files in RECORDING_NAME. The first three go by the agent's descriptors. */
enum recording_file {
	RECORDING_STDIN,
	RECORDING_STDOUT,
	RECORDING_STDERR,
	RECORDING_EXCHANGES,
	RECORDING_BODIES,
	RECORDING_FILES,
};
extern const char *const recording_names[RECORDING_FILES];

/* A new object: by its path in the run, the SHA-256 of the recipe and each file but the bodies. */
json_t *recording_digests(const struct run *run);

/*
 * The path of a file that is not as @digests has it, borrowed; or NULL. The bodies, which may be
 * large, are not hashed again as a run ends: they are checked by their digests in the exchanges.
 */
const char *recording_find_changed(const struct run *run, json_t *digests);
