/*
 * Building an image from a Dockerfile. This folder parses hostile files, so it starts no sandbox:
 * its caller does that, through another program. docs/images.md describes the behaviour.
 */
#pragma once

#include "store/image/build/run_layer.h"

/* A file that a step may read, and that must not reach the store. */
struct build_secret {
	const char *target;
	const char *value;
	size_t len;
	mode_t mode;
};

/* One command in a sandbox of its own. */
struct build_job {
	const char *image; /* the root's digest; NULL for the host's system folders */
	struct strv argv, env;
	const char *cwd;
	char *user; /* UID or UID:GID; NULL for root */
	bool offline;
	struct build_secret *secrets;
	size_t n_secrets;
	int output; /* gets its standard output; -1 to show that */
	/* Unless NULL, it is called after a success, once the sandbox has ended. */
	int (*collect)(const struct run_layer *run, void *arg, struct error *err);
	void *arg;
};

struct build_request {
	const char *state;
	const char *context; /* a folder, or "-" for a tar file on standard input */
	const char *file;    /* NULL for the context's Dockerfile; "-" for standard input */
	const char *target;
	const json_t *args, *labels, *secrets; /* objects of strings */
	bool no_cache, pull, quiet;
	const char *conditions; /* all else that can change a RUN's result, such as the policy */
	int (*run)(const struct build_job *job, struct error *err);
	int (*admit_pull)(const char *reference,
			  struct error *err); /* before each pull of a base */

	size_t n_cached; /* is set to the number of RUN steps that the cache had */
};

/* The image is opened, but has no name yet. The caller must have no other thread. */
MUST_CHECK int image_build(struct snapshot *image, struct build_request *request,
			   struct error *err);

/* Forgets the steps and cache mounts of earlier builds, and adds their number to *count. */
MUST_CHECK int image_build_prune(const char *state, size_t *count, struct error *err);
