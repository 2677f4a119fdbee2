/*
 * What the files that carry out a plan share.
 *
 * A stage's files are a stored image and the COPYs since then. Those are only listed and hashed,
 * and are carried out once something needs the files. So an unchanged build writes nothing. Each
 * RUN's result is stored as an image named BUILD_STEP and a hash of all that went into it.
 */
#pragma once

#include "store/image/build/build.h"
#include "store/image/build/plan.h"
#include "store/image/build/source.h"

#define BUILD_STEP "build:"
#define BUILD_CACHE "build-cache:"
/* A part of each key. Raise it when a step gives other files than it did. */
#define BUILD_FORMAT 1

struct key {
	char hex[SHA256_HEX + 1];
};

/* A COPY, an ADD, a WORKDIR or the content of a mount. */
struct copy {
	const struct step *step;
	const json_t *spec;
	struct source_list list;
	bool listed;
	struct key key;
};

struct files {
	struct snapshot base; /* what FROM names, if that is an image */
	struct snapshot image;
	struct copy **pending;
	size_t n_pending;
	struct snapshot settled; /* the image with what is pending, once that was needed */
	struct source source;	 /* `settled`, once something has been copied from it */
	struct owners owners;
};

struct builder {
	struct build_request *request;
	char *file; /* the Dockerfile's name, for messages */
	struct dockerfile dockerfile;
	struct source context;
	struct build_plan plan;
	struct files stages[PLAN_STAGES_MAX];
	struct copy **copies;
	size_t n_copies;
	char *scratch_path; /* a folder for downloads and an unpacked context, made when it is first
			       needed */
	int scratch;
	size_t n_downloads;
	unsigned int line; /* of the step at fault */
	bool wrote;	   /* the store may hold trees that nothing needs */
};

/* context.c: opens the context, and reads the Dockerfile and .dockerignore. */
MUST_CHECK int context_open(struct builder *b, struct error *err);

/* files.c */

/* Hashes a JSON value, and drops the reference. */
struct key key_of(json_t *value);
struct key files_key(const struct files *files);

/* Finds out what the copy depends on. It is the builder's. */
MUST_CHECK int copy_prepare(struct builder *b, const struct step *step, const json_t *spec,
			    struct copy **copy, struct error *err);

/* Fails if the context lacks a source. It enters no folder and reads no file. */
MUST_CHECK int copy_check(struct builder *b, const json_t *spec, struct error *err);

struct destination;

/* `spec` takes the place of the copy's own, unless it is NULL. */
MUST_CHECK int copy_apply(struct builder *b, struct copy *copy, const json_t *spec,
			  struct destination *to, struct error *err);

/* Opens `to` on the stage's files. Nothing is stored. */
MUST_CHECK int files_draft(struct builder *b, struct files *files, struct destination *to,
			   struct error *err);

/* Makes sure that files->settled is open. */
MUST_CHECK int files_settle(struct builder *b, struct files *files, struct error *err);

/* Starts over from an image, which is left open too. */
MUST_CHECK int files_reset(struct builder *b, struct files *files, const struct snapshot *image,
			   struct error *err);
void files_clear(struct files *files);

/* Stores what only this build or its cache will use. `name` may be NULL. */
MUST_CHECK int builder_store(struct builder *b, struct image_draft *draft, const char *name,
			     struct snapshot *image, struct error *err);

/*
 * Opens what the cache has under the name, and returns 1. Or else it returns 0 with *lock held, so
 * that another build that needs the same waits for this one.
 */
MUST_CHECK int builder_look_up(struct builder *b, const char *name, struct snapshot *image,
			       int *lock, struct error *err);

/* run_step.c */
bool is_proxy_variable(const char *name);
MUST_CHECK int run_step(struct builder *b, struct files *files, const struct step *step,
			struct error *err);

/* download.c: fetches a URL of an ADD, and appends it to the copy's list. */
MUST_CHECK int download(struct builder *b, struct copy *copy, const char *url,
			const struct strv *exclude, struct error *err);
