/*
 * Content of held-back paths that is provably the user's: what their branches held when the run
 * began, what their own git has fetched since, and what has stood there under guard.
 */
#pragma once

#include <sys/types.h>

#include "base/buf.h"
#include "base/strv.h"

#define KNOWN_FILE_MAX (4 << 20)
#define KNOWN_TOTAL_MAX (32 << 20)
#define KNOWN_ID_MAX 65
#define KNOWN_LIST_WHOLE "whole\n" /* for agentrun-history */

struct version {
	char *path;
	char id[KNOWN_ID_MAX]; /* git's, or "" for one that was seen in the workspace */
	mode_t mode;	       /* git's */
	bool has_content;
	bool current;  /* a branch has it, and not only its history */
	bool original; /* it was seen where the agent could never write */
	struct buf content;
};

struct known {
	struct version *v;
	size_t n, bytes;
};

/* In rising order of trust. */
enum likeness {
	LIKE_NONE,
	LIKE_START /* of a version */,
	LIKE_SEEN,
	LIKE_COMMITTED,
	LIKE_ORIGINAL
};

enum likeness known_compare(const struct known *known, const char *path, mode_t mode,
			    const struct buf *content);

/* Whether there is a version of this path, or of one beneath it. */
bool known_has_path(const struct known *known, const char *path);

/* NULL if there is none. */
struct version *known_find(const struct known *known, const char *path, const char *id);

/* Adds a file that stands under guard. */
void known_add_seen(struct known *known, const char *path, mode_t mode, const struct buf *content,
		    bool original);

/* Adds the output of agentrun-history, but for the ids in `except`. False if some was lost. */
bool known_add_listed(struct known *known, const struct buf *listing, const char *except);

void known_free(struct known *known);
#define AUTO_KNOWN __attribute__((cleanup(known_free)))
