/* The private layers that a run has, as listed by overlay/mount/manifest.c. */
#pragma once

#include <stdbool.h>
#include <time.h>

#include "base/strv.h"
#include "store/run_manifest.h"

#define LIVE_SCRATCH "/run/agentrun-live" /* inside, for the guard of a live workspace */

struct layer {
	char *name;	 /* of its folder in RUN/files */
	char *source;	 /* its base on the host */
	char *inside;	 /* where the agent had it */
	char *prefix;	 /* the same from the top of the tree: "" for the first layer */
	char *digest;	 /* of the snapshot or image that the base is in; NULL for a live folder */
	bool overlay;	 /* else a copy, with a baseline */
	bool repository; /* the git folder of a linked worktree; its prefix starts with ".git" */
	struct strv hidden, mounts;
};

/* The workspace, or one cache. */
struct layers {
	int dir;	 /* RUN/files */
	struct layer *v; /* the top first */
	size_t n;
	struct timespec started; /* what the host changed after this, the run may not have seen */
	struct strv policies;	 /* the host's files that the policy came from */
	bool workspace;
	bool live; /* under files.live: the agent wrote to the sources, and there are no folders */
	struct open_layer *open; /* for layer_top() */
};
#define LAYERS_INIT                                                                                \
	{                                                                                          \
		.dir = -1                                                                          \
	}

/*
 * Opens the workspace, for a NULL `inside`, or else the workspace or cache at that path inside.
 * -ENOENT if the run had no such thing, or never started. If its layers hold files of many users,
 * this calls userns_reach().
 */
MUST_CHECK int layers_open(struct layers *layers, const char *run_dir, const char *inside,
			   struct error *err);

/* The same from a manifest in memory. `dir` is borrowed. */
MUST_CHECK int layers_parse(struct layers *layers, const json_t *manifest, int dir,
			    const char *inside, struct error *err);

void layers_close(struct layers *layers);

/* Each returns an O_PATH descriptor: of what the agent wrote, and of what it started from. */
MUST_CHECK int layer_open(const struct layers *layers, const struct layer *layer);
MUST_CHECK int layer_open_base(const struct layer *layer);

/* Like layer_open(), but borrowed until the call for another layer. There may be thousands. */
int layer_top(const struct layers *layers, const struct layer *layer);

/* A volatile overlay marks its work folder against a second mount, which ours never get. */
void layer_drop_marker(int dir, const char *name);

/* Once the run is over: removes the overlay's work folder, and the layer too unless `keep`. */
MUST_CHECK int layer_tidy(int dir, const char *name, bool keep, struct error *err);
