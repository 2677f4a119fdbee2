/* Listing what a COPY takes from the context or from an image. No path or symlink leads out. */
#pragma once

#include "base/sha256.h"
#include "store/image/layer/layer.h"

struct source {
	int top;
	const char *name;	     /* for messages, as in "the context" */
	struct strv ignore;	     /* patterns */
	struct strv omit;	     /* paths from the top that no pattern can bring back */
	const struct owners *owners; /* of an image; without, everything is root's */
};

struct source_file {
	struct layer_entry entry; /* its path is from the destination */
	char *from;		  /* its path from `top` */
	int top;		  /* borrowed */
	bool named; /* it is a source itself. Such a folder has the path "", and its files follow */
	bool remote;
};

struct source_list {
	struct source_file *v;
	size_t n, n_named;
};

struct source_request {
	const char *path;	    /* as the Dockerfile has it; it may have wildcards */
	const struct strv *exclude; /* patterns; may be NULL */
	bool parents;		    /* --parents */
	bool literal;		    /* wildcards are plain characters */
	bool digests;		    /* files are read for their digests */
	bool shallow;		    /* folders are not entered */
};

/* Appends what one source names. A wildcard may match nothing. */
MUST_CHECK int source_list(const struct source *source, const struct source_request *request,
			   struct source_list *list, struct error *err);

/* Covers names, modes, owners and digests, but neither times nor where the files are. */
void source_list_hash(const struct source_list *list, struct sha256 *hash);

/* Returns a descriptor to read by. -ESTALE if it is no longer the file that was listed. */
MUST_CHECK int source_open(const struct source_file *file, struct error *err);

void source_list_free(struct source_list *list);
