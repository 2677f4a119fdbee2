/*
 * What a Dockerfile comes to, once its variables and its base images' settings are known: for each
 * stage that is needed, the steps that change files, and the configuration. Planning touches no
 * file, so most mistakes are found before anything has run.
 */
#pragma once

#include <jansson.h>

#include "store/image/build/dockerfile.h"

#define PLAN_STAGES_MAX 256 /* with the images that --from names */
#define PLAN_STEPS_MAX 512  /* in one stage, with those that it inherits */

enum step_kind { STEP_MKDIR, STEP_COPY, STEP_RUN };

/*
 * `spec` has all that decides a step's result, so the cache key is made from it. Paths in the image
 * are absolute, and `from` is an index into the plan's stages.
 *
 *   MKDIR  path, chown
 *   COPY   sources[], texts[{name, text}], dest, into, from, exclude[], parents, unpack, chown,
 *          chmod, add, checksum, keep_git_dir
 *   RUN    argv[], env{}, cwd, user, offline, mounts[]. A mount has a type and a target, and:
 *            bind, tmpfs, script  what a COPY has      cache   id, uid, gid, mode
 *            secret               id, env, required, uid, gid, mode
 */
struct step {
	enum step_kind kind;
	unsigned int line;
	char *text;
	json_t *spec;
};

struct stage {
	char *name;		    /* in lower case; NULL if it has none */
	char *image;		    /* the reference that it starts from, or NULL */
	const struct stage *parent; /* or else this; with neither, it starts empty */
	json_t *config;		    /* the OCI configuration at its end; NULL if it is not needed */
	struct step *steps;
	size_t n_steps;

	/* Private. */
	size_t first, end; /* its instructions, of which FROM is the first */
	size_t inherited;  /* steps of its ancestors */
	json_t *values;	   /* of ENV and ARG */
	bool has_cmd;
};

struct build_plan {
	struct stage *stages; /* those of the file, and then one for each image that --from names */
	size_t n_stages;
	size_t *order; /* of the needed ones: each follows those that it uses, so the target is last
			*/
	size_t n_order;
	json_t *args, *secrets; /* objects whose keys are those that the needed stages ask for */
	unsigned int line;	/* where a failure was found; 0 for the file as a whole */
};

struct plan_request {
	const struct dockerfile *file;
	const json_t *args; /* --build-arg, as an object of strings */
	const char *target; /* NULL for the last stage */
	/* Finds the image that stage number `stage` starts from, and gives its configuration. */
	int (*find_image)(void *arg, size_t stage, const char *reference, const char *platform,
			  json_t **config, struct error *err);
	void *arg;
};

/* The plan must be freed after a failure too. */
MUST_CHECK int build_plan_make(struct build_plan *plan, const struct plan_request *request,
			       struct error *err);
void build_plan_free(struct build_plan *plan);
#define AUTO_BUILD_PLAN __attribute__((cleanup(build_plan_free)))

/* This machine's, as images spell it. */
const char *plan_architecture(void);
