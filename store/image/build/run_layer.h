/* What a run wrote to its image root, as layers of a new image. */
#pragma once

#include "base/idmap.h"
#include "store/image/draft.h"

struct run_layer {
	int files; /* RUN/files; borrowed */
	json_t *manifest;
	const json_t *root; /* the root's row in it */
	struct idmap users;
	bool live; /* the agent may still be writing */
};

/* -ENOENT if the run has no image root, or has dropped what it wrote there. */
MUST_CHECK int run_layer_open(struct run_layer *run, int files, bool live, struct error *err);
void run_layer_close(struct run_layer *run);
#define AUTO_RUN_LAYER __attribute__((cleanup(run_layer_close)))

/* Whether what was read of a run that was live is all that it wrote. */
bool run_layer_is_whole(const struct run_layer *run, bool still_live);

/* All paths are from the root, with no leading "/". */
struct run_layer_options {
	const char *part;	  /* only this folder is taken, and becomes the top; NULL for all */
	const struct strv *omit;  /* may be NULL */
	const struct strv *stubs; /* folders to omit if all in them is omitted; parents first */
	uint32_t uid, gid;	  /* get the new files of a sandbox that has one user */
};

/* The draft must hold what the run started from. What agentrun put in the root is left out. */
MUST_CHECK int run_layer_add(struct image_draft *draft, const struct run_layer *run,
			     const struct run_layer_options *options, struct error *err);

/*
 * Stores the run's root as the image `name`, with the configuration of its base. A workspace that
 * is a folder of the image is part of that; the places of other mounts are appended to `left_out`.
 * The members of `changes`, unless that is NULL, replace those of the configuration.
 */
MUST_CHECK int run_layer_commit(struct snapshot *image, const char *state, const char *name,
				const struct run_layer *run, json_t *changes, struct strv *left_out,
				struct error *err);

/* Sets a configuration's `created` to the present. */
void run_layer_stamp(json_t *config);
