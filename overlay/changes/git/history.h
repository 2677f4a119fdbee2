/* Questions about the objects of a repository. Ids are text, and any of them may be NULL. */
#pragma once

#include <git2.h>
#include <jansson.h>

#include "base/error.h"
#include "base/strv.h"

struct history {
	git_odb *objects;
	git_repository *repository; /* of those objects alone: it has no settings and no refs */
	bool partial;		    /* git fetches what is missing */
};

/* `git_dir` is a path. */
MUST_CHECK int history_open(struct history *history, const char *git_dir, bool partial,
			    struct error *err);
void history_close(struct history *history);

/* Adds a folder of loose objects, or a pack by the path of its index. */
void history_add_loose(struct history *history, const char *folder);
void history_add_pack(struct history *history, const char *index);

/* Reads only the first 40 bytes of `id`. */
bool history_has(const struct history *history, const char *id);

/* Whether `id` is `tip` or one of its ancestors. Tags are peeled. A failure counts as no. */
bool history_contains(const struct history *history, const char *tip, const char *id);

/* The same for any value in a table of refs. */
bool history_reaches(const struct history *history, const json_t *refs, const char *id);

/* Whether all that `ids` need is there, given that this is so for the values of `refs`. */
bool history_is_complete(const struct history *history, const json_t *refs, const struct strv *ids);

/* The tree of a commit, for git_tree_free(); or NULL. */
git_tree *history_tree(const struct history *history, const char *id);

/* Calls `visit` for each path that differs between `id` and where it forked from `other`. */
void history_each_change(const struct history *history, const char *other, const char *id,
			 void (*visit)(const git_diff_delta *delta, void *arg), void *arg);
